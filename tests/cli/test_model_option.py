"""`--model`, through the real client and a server of the test's own."""

from tests.agents.models.conftest import provider
from tests.agents.models.test_requests import completion

__all__ = ["provider"]


def test_a_run_keeps_the_model_that_it_was_started_with(project, provider, effects, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    proposal = completion("", '{"order": "007", "amount": 20}', finish="tool_calls")
    proposal["response"]["choices"][0]["message"]["tool_calls"][0]["function"]["name"] = "refund"
    provider.replies += [proposal, completion("Refunded.")]

    pause = project.pause("Refund me", "--model", "openai:gpt-4o")
    assert project("approve", pause["id"], "--json").json["output"] == "Refunded."
    assert [request["model"] for request in provider.requests] == ["gpt-4o", "gpt-4o"]
    assert effects.all() == [("refund", {"order": "007", "amount": 20})]


def test_a_model_with_no_key_is_refused_in_one_line_before_a_run_starts(project, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    result = project("run", "support", "Refund me", "--model", "openai:gpt-4o")
    [line] = result.err.splitlines()
    assert (result.status, "OPENAI_API_KEY" in line) == (1, True)
    assert project("runs", "--json").json["items"] == []
