"""A purchase of a service, as an action that the policy rules on and the owner may be asked about."""

import json
from typing import ClassVar, Literal

from pydantic import JsonValue

from dormouse.base.text import quoted
from dormouse.books import wording
from dormouse.config.sellers import Service, read_service
from dormouse.config.settings import Settings
from dormouse.jobs.rights import Act
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.mind.action_base import BaseAction


class Buy(BaseAction):
    """It is ruled on before the seller hears anything, since asking the price already gives away the inputs."""

    act: ClassVar[Act] = Act.BUY
    kind: Literal["buy"] = "buy"
    target: str
    inputs: dict[str, JsonValue]
    max_sats: int
    goal: int = 0  # that gets the result, if it comes after an approval
    step: str = ""  # of the job that asked

    @property
    def service(self) -> Service:
        return read_service(self.target)

    @property
    def amount_msat(self) -> int:
        """The most that it may cost, without fees. The price is known only once the seller is asked."""
        return self.max_sats * MSAT_PER_SAT

    def describe(self, settings: Settings) -> str:
        inputs = "".join(
            f"\n{quoted(name)}: {quoted(value) if isinstance(value, str) else json.dumps(value)}"
            for name, value in self.inputs.items()
        )
        sending = f", and send them these inputs:{inputs}" if inputs else ", with no inputs"
        return f"Buy {quoted(self.service.name)} for at most {wording.sats(self.max_sats, settings)}{sending}"

    def _gist(self) -> tuple[str, str]:
        return f"a purchase for at most {self.max_sats} sats", self.target
