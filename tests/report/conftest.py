import pytest

from rgsn.report import boxplots


@pytest.fixture
def unfigured(monkeypatch):
    """Draws no boxplots, which take most of a report's time."""
    monkeypatch.setattr(boxplots, "draw", lambda *arguments, **options: None)
