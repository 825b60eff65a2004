"""The dashboard's part of the API."""

from functools import partial

from dormouse.web.console.api import Call, Section
from dormouse.web.console.backend import Backend
from dormouse.web.console.dashboard import acting, books, documents, looking, memory, planning, watching

_CALLS = (
    ("GET", "", looking.every_agent),
    ("GET", "/{agent}", looking.one_agent),
    ("GET", "/{agent}/chart", looking.chart),
    ("GET", "/{agent}/books", books.report_and_credit),
    ("GET", "/{agent}/invoices/{hash}", looking.invoice),
    ("POST", "/{agent}/invoices", acting.fund),
    ("POST", "/{agent}/play-payments", acting.pay_as_buyer),
    ("POST", "/{agent}/pause", acting.pause),
    ("POST", "/{agent}/resume", acting.resume),
    ("POST", "/{agent}/chat", acting.say),
    ("POST", "/{agent}/goals", planning.add_goal),
    ("DELETE", "/{agent}/goals/{id}", planning.remove_goal),
    ("POST", "/{agent}/approvals/{id}/approve", acting.approve),
    ("POST", "/{agent}/approvals/{id}/deny", acting.deny),
    ("GET", "/{agent}/traces/{id}", looking.trace),
    ("GET", "/{agent}/reminders", planning.every_reminder),
    ("POST", "/{agent}/reminders", planning.add_reminder),
    ("DELETE", "/{agent}/reminders/{id}", planning.cancel_reminder),
    ("GET", "/{agent}/watches", watching.every),
    ("POST", "/{agent}/watches", watching.add_watch),
    ("PUT", "/{agent}/watches/{id}", watching.edit_watch),
    ("DELETE", "/{agent}/watches/{id}", watching.remove_watch),
    ("POST", "/{agent}/hooks", watching.add_hook),
    ("POST", "/{agent}/hooks/{name}/token", watching.renew_token),
    ("PUT", "/{agent}/hooks/{name}", watching.edit_hook),
    ("DELETE", "/{agent}/hooks/{name}", watching.remove_hook),
    ("GET", "/{agent}/documents", documents.every),
    ("POST", "/{agent}/documents", documents.upload),
    ("DELETE", "/{agent}/documents", documents.remove),
    ("GET", "/{agent}/passages", documents.search),
    ("GET", "/{agent}/notes", memory.every),
    ("POST", "/{agent}/notes", memory.add),
    ("PUT", "/{agent}/notes/{id}", memory.correct),
    ("DELETE", "/{agent}/notes/{id}", memory.remove),
)


def _calls(backend: Backend) -> list[Call]:
    of_agents = [Call(method, f"/agents{path}", partial(handler, backend)) for method, path, handler in _CALLS]
    return [Call("GET", "/roster", partial(looking.roster, backend)), *of_agents]


DASHBOARD = Section("Dashboard", "/", "dashboard", _calls)
