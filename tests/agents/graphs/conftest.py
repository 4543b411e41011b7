import pytest

from sayso.agents.langgraph import resuming


@pytest.fixture
def no_grace(monkeypatch):
    """A node that does not come back to its calls fails at once, with no wait for its other branches."""
    monkeypatch.setattr(resuming, "_LOOKS", 1)
