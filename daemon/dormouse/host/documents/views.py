"""Documents as JSON."""

from typing import TYPE_CHECKING, Any

from dormouse.work.documents import Document

if TYPE_CHECKING:
    from dormouse.host.documents.adding import Report, Taken


def of_document(document: Document) -> dict[str, Any]:
    return {
        "source": document.source,
        "path": document.path or None,
        "public": document.public,
        "trusted": not document.untrusted,
        "passages": document.passage_count,
        "added_at": document.added_at,
        "missing": document.missing,
    }


def of_taken(taken: "Taken") -> dict[str, Any]:
    return of_document(taken.document) | {"outcome": taken.outcome, "remarks": taken.remarks}


def of_report(report: "Report", *, pruned: bool) -> dict[str, Any]:
    vanished = [each.source for each in report.vanished]
    return {
        "documents": [of_taken(each) for each in report.taken],
        "skipped": [each._asdict() for each in report.skipped],
        "vanished": [] if pruned else vanished,
        "removed": vanished if pruned else [],
    }
