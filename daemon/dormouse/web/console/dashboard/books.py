"""The report and customers' credit. A refund moves money, so only the command makes one."""

from contextlib import suppress
from typing import Any

from pydantic import Field
from starlette.requests import Request

from dormouse.base.errors import UsageError
from dormouse.books import credit
from dormouse.host import customers, reporting
from dormouse.nostr.keys import parse_pubkey
from dormouse.store.connection import Tx
from dormouse.web.console.api import Page, read_query
from dormouse.web.console.backend import Backend


class _Wanted(Page):
    month: str | None = None
    first: str | None = Field(None, alias="from")
    last: str | None = Field(None, alias="to")


async def report_and_credit(backend: Backend, request: Request) -> object:
    wanted, now = read_query(request, _Wanted), backend.now()

    def look(tx: Tx) -> dict[str, Any]:
        period = reporting.period_of(tx, wanted.month, wanted.first, wanted.last, now)
        report, found = reporting.report(tx, backend.settings(tx), period, now), _credits(tx, wanted.words)
        return {
            "report": report,
            "csv": reporting.as_csv(report),
            "months": reporting.months(tx, now),
            "credits": [customers.shown(each) for each in wanted.of(found)],
            "total": len(found),
        }

    return await backend.read(request.path_params["agent"], look)


def _credits(tx: Tx, words: str) -> list[credit.Credit]:
    if not words.strip():
        return credit.every(tx)
    with suppress(UsageError):
        if (held := credit.get(tx, parse_pubkey(words))).msat:
            return [held]
    return []
