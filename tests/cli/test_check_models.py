"""`sayso check --live`."""

import json

import tomlkit

from tests.agents.models.conftest import provider  # noqa: F401
from tests.agents.models.stand_ins import ChatCompletions, Refusal, serve

KEY = "key-that-must-not-show"


def test_each_model_gets_one_request_with_its_tools_and_each_failure_is_named(project, provider, monkeypatch):  # noqa: F811
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    service = ChatCompletions(*["OK"] * 4)
    model = serve(provider, service, api_key=KEY)
    retired = Refusal(f"The model `old` does not exist for {KEY}.", 404).reply
    provider.service = lambda request, headers: (
        retired if request["model"] == "old" else service(request, headers)
    )
    agents = {
        "clerk": {"template": "hybrid", "model": model, "tools": ["shop:refund"]},
        "judge": {
            "template": "react-critic",
            "model": model,
            "models": {"critic": model | {"name": "openai:old"}},
        },
        "keyless": {"model": "anthropic:claude-sonnet-5-5"},
    }
    project.file.write_text(tomlkit.dumps({"agents": agents}))

    assert (project("check").status, provider.requests) == (0, [])
    result = project("check", "--live")
    assert (result.status, len(provider.requests)) == (1, 3)
    assert sorted(len(service.tools(each)) for each in service.taken) == [0, 2]
    assert "clerk: openai:gpt-4o answers, with 2 tools." in result.out
    assert "judge: openai:old FAILED." in result.out and "does not exist" in result.out
    assert "Set ANTHROPIC_API_KEY" in result.out and KEY not in result.out

    checked = project("check", "--live", "--json").json["models"]
    assert [bool(each["error"]) for each in checked] == [False, False, True, True]
    assert KEY not in json.dumps(checked)
