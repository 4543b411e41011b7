import json
import re

import pytest
from langchain.agents import create_agent

import sayso
from sayso.testing import ScriptedModel, call
from tests.gateway.conftest import hosted, served
from tests.shop import begin, decide
from tests.tools.servers import shaky

SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SENSITIVE = {"arguments": ["password"], "patterns": [r"sk_\w+"]}


@pytest.fixture
def recorded(recorded, monkeypatch):
    monkeypatch.setenv(SETTING, "SPAN_ONLY")
    return recorded


def sign_in(user: str, password: str) -> dict:
    """Sign in."""
    return {"said": f"{user} used {password}", "key": "sk_secret1", "next": {"password": "renewed-secret"}}


def read(span, name):
    """The attribute's JSON, with a star for each mask."""
    return json.loads(re.sub(r"\[masked:\w+\]", "*", span.attributes[f"gen_ai.{name}"]))


RESULT = {"said": "ann used *", "key": "*", "next": {"password": "*"}}


@pytest.mark.parametrize("own_graph", [False, True])
async def test_content_that_is_asked_for_has_the_ledgers_masks(db, recorded, own_graph):
    model = ScriptedModel([call("sign_in", user="ann", password="first-secret"), "I used first-secret."])
    how = {"graph": create_agent(model, [sign_in])} if own_graph else {"model": model, "tools": [sign_in]}
    agent = sayso.Agent("shop", **how, policy=sayso.Policy(ask=["sign_in"], sensitive=SENSITIVE))
    async with sayso.Runtime([agent], db=db) as runtime:
        [pause] = (await begin(runtime, "Sign in with first-secret")).pauses
        await decide(runtime, pause, sayso.Approve(note="note-secret"))
        shown = (await runtime.masked(pause)).shown.args
    [first, second], [tool], [waited] = map(recorded.named, ("chat", "execute_tool", "pause"))
    asked = {"role": "user", "parts": [{"type": "text", "content": "Sign in with *"}]}
    assert read(first, "input.messages")[-1] == asked
    assert read(first, "output.messages")[0]["parts"][0]["arguments"] == {"user": "ann", "password": "*"}
    assert read(second, "input.messages")[-1]["parts"][0]["response"] == RESULT
    assert read(second, "output.messages")[0]["parts"] == [{"type": "text", "content": "I used *."}]
    assert read(tool, "tool.call.result") == RESULT
    for span in (tool, waited):
        assert json.loads(span.attributes["gen_ai.tool.call.arguments"]) == shown
    assert waited.attributes["sayso.pause.messages"] == (pause.reasons[0].message,)
    assert "secret" not in recorded.text()


async def test_an_edit_and_a_setting_newer_than_the_thread_are_masked_too(sqlite_db, recorded):
    def agent(**policy):
        model = ScriptedModel([call("sign_in", user="ann", password="none"), "Done."])
        return sayso.Agent(
            "shop", model=model, tools=[sign_in], policy=sayso.Policy(ask=["sign_in"], **policy)
        )

    async with sayso.Runtime([agent()], db=sqlite_db, advance="none") as runtime:
        run = await runtime.start("shop", "Use sk_secret2")
    async with sayso.Runtime([agent(sensitive=SENSITIVE)], db=sqlite_db) as runtime:
        await runtime.resume(run.id)
        [pause] = (await runtime.wait(run.id)).pauses
        await decide(runtime, pause, sayso.Edit(args={"user": "ann", "password": "typed-secret"}))
    assert read(recorded.named("execute_tool")[0], "tool.call.result") == RESULT
    assert len(recorded.named("chat")) == 2 and "secret" not in recorded.text()


@pytest.mark.parametrize(
    ("setting", "shown"), [(" True", True), ("EVENT_ONLY", False), ("NO_CONTENT", False)]
)
async def test_a_gate_on_a_ledger_adds_content_if_the_setting_says_so(
    sqlite_db, recorded, monkeypatch, setting, shown
):
    monkeypatch.setenv(SETTING, setting)
    with sayso.Gate("till", policy=sayso.Policy(sensitive=SENSITIVE), db=sqlite_db) as gate:
        assert gate.tool(sign_in)("ann", "first-secret")["key"] == "sk_secret1"
    assert ("ann used" in recorded.text(), "secret" in recorded.text()) == (shown, False)


async def test_an_odd_result_is_left_to_its_caller_and_can_still_be_exported(sqlite_db, recorded):
    def rows() -> object:
        return {"rows": iter([1, 2]), "text": "\ud800"}

    with sayso.Gate("till", policy=sayso.Policy(), db=sqlite_db) as gate:
        assert list(gate.tool(rows)()["rows"]) == [1, 2]
    assert b"text" in recorded.named("execute_tool")[0].attributes["gen_ai.tool.call.result"].encode()


async def test_a_remote_gate_adds_no_content_as_it_cannot_know_what_is_sensitive(sqlite_db, recorded):
    async def pay(password: str) -> None: ...

    till = sayso.ExternalAgent("till", policy=sayso.Policy(sensitive=SENSITIVE))
    async with sayso.Runtime([till], db=sqlite_db) as runtime:
        app = sayso.server.app(runtime, authenticate=lambda _: sayso.server.Identity("ann", roles=["admin"]))
        async with hosted(app) as url:
            with sayso.Gate("till", url=url.removesuffix("/mcp"), token="any") as gate:
                await gate.tool(pay)("first-secret")
    assert "gen_ai.tool.call.arguments" not in recorded.named("execute_tool")[0].attributes
    assert "secret" not in recorded.text()


async def test_a_gateways_call_has_its_content(sqlite_db, tmp_path, recorded):
    gateway = served(sqlite_db, shaky(tmp_path), policy=sayso.Policy(sensitive={"patterns": [r"sk_\w+"]}))
    async with gateway as gate, gate.client() as client:
        await client.call_tool("note", {"text": "use sk_secret1"})
    [span] = recorded.named("execute_tool note")
    assert read(span, "tool.call.arguments") == {"text": "use *"} and read(span, "tool.call.result")
    assert "secret" not in recorded.text()
