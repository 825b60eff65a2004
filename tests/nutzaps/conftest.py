import pytest

from dormouse.wallets.cashu import audit


@pytest.fixture(autouse=True)
def short_audits(monkeypatch):
    """Blinding the outputs that a restore asks after would be most of these tests' time."""
    monkeypatch.setattr(audit, "GAP", 1)
