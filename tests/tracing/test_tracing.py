import asyncio
import json
import os
import subprocess
import sys
from contextvars import ContextVar
from unittest.mock import MagicMock

import httpx2
import langsmith
import pytest
from langchain.agents import create_agent
from langchain_core.tracers import context as langchain_tracers
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

import sayso
from sayso.testing import ScriptedModel, call, reply
from tests.gateway.conftest import hosted, served
from tests.server.harness import Site
from tests.shop import begin, decide, shop
from tests.tools.servers import shaky

TRACE = 0x0AF7651916CD43DD8448EB211C80319C
TRACEPARENT = f"00-{TRACE:032x}-b7ad6b7169203331-01"
SCRIPT = [reply(call("send", to="ann-secret"), usage=(7, 3)), "answer-secret"]
OURS = "run ", "invoke_agent", "chat", "execute_tool", "pause"


async def test_a_run_is_one_trace_under_its_caller_and_holds_no_content(db, effects, recorded):
    async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=db) as runtime:
        with recorded.span("checkout"):
            [pause] = (await begin(runtime, "input-secret")).pauses
    async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=db) as runtime:
        with recorded.span("review"):
            assert (await decide(runtime, pause, sayso.Approve(note="note-secret"))).status == "done"
    assert recorded.traces(*OURS) == recorded.traces("checkout")
    assert recorded.ancestors("execute_tool send") == ["invoke_agent shop", "run shop", "checkout"]
    [waited], [asked, _] = recorded.named("pause send"), recorded.named("chat")
    assert waited.attributes["sayso.pause.reasons"] == (pause.reasons[0].kind,)
    assert waited.attributes["sayso.pause.decision"] == "approve"
    assert waited.attributes["sayso.pause.wait"] == pytest.approx((waited.end_time - waited.start_time) / 1e9)
    assert [event.attributes["by"] for event in waited.events] == ["ops"]
    assert (asked.attributes["gen_ai.usage.input_tokens"], asked.kind.name) == (7, "CLIENT")
    assert all(span.status.is_ok for span in recorded.named())
    assert "secret" not in recorded.text()


@pytest.mark.parametrize("decision", [sayso.Reject(), sayso.Abort()])
async def test_a_pause_decided_without_the_sdk_gets_one_span(db, effects, recorded, decision):
    async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
        recorded.switch(False)
        await decide(runtime, pause, decision)
    recorded.switch(True)

    async def open_the_ledger():
        async with sayso.Runtime(db=db):
            pass

    await asyncio.gather(open_the_ledger(), open_the_ledger())
    assert [span.attributes["sayso.pause.decision"] for span in recorded.named("pause")] == [decision.type]
    assert len(recorded.traces()) == 1


async def test_an_expired_pause_shows_no_decision(sqlite_db, effects, recorded):
    agent = shop(effects, SCRIPT, rules=[sayso.Rule("send", expires_after="1s")])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run = await begin(runtime)
        while (await runtime.wait(run.id)).status != "done":
            await asyncio.sleep(0.05)
    [span] = recorded.named("pause")
    assert (
        span.attributes["sayso.pause.status"] == "expired" and "sayso.pause.decision" not in span.attributes
    )


async def test_a_run_started_without_the_sdk_is_still_one_trace(sqlite_db, effects, recorded):
    recorded.switch(False)
    async with sayso.Runtime([shop(effects, SCRIPT)], db=sqlite_db, advance="none") as runtime:
        run = await runtime.start("shop", "go")
    recorded.switch(True)
    async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=sqlite_db) as runtime:
        await runtime.resume(run.id)
        await decide(runtime, (await runtime.wait(run.id)).pauses[0], sayso.Approve())
    assert len(recorded.named("invoke_agent")) == 2 and len(recorded.traces()) == 1


@pytest.mark.parametrize("own_graph", [False, True])
async def test_spans_nest_from_the_supervisor_to_the_inside_of_a_tool(sqlite_db, recorded, own_graph):
    def look() -> str:
        """Look."""
        with recorded.span("query"):
            pass
        raise ValueError("error-secret")

    model = ScriptedModel([call("look"), "seen"])
    how = {"graph": create_agent(model, [look])} if own_graph else {"model": model, "tools": [look]}
    script = ScriptedModel([call("clerk", task="task-secret"), "done"])
    boss = sayso.Agent("shop", template="meta", model=script, workers=[sayso.Agent("clerk", **how)])
    async with sayso.Runtime([boss], db=sqlite_db) as runtime:
        await begin(runtime)
    assert recorded.ancestors("query") == [
        "execute_tool look",
        "invoke_agent clerk",
        "invoke_agent shop",
        "run shop",
    ]
    assert recorded.named("execute_tool")[0].attributes["error.type"] == "tool_error"
    assert len(recorded.named("chat")) >= 3 and len(recorded.traces()) == 1
    assert "secret" not in recorded.text()


@pytest.mark.parametrize("is_on", [True, False])
async def test_a_request_passes_its_traceparent_on_even_with_no_sdk(sqlite_db, effects, recorded, is_on):
    recorded.switch(is_on)
    async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=sqlite_db) as runtime:
        app = sayso.server.app(runtime, authenticate=lambda _: sayso.server.Identity("ann", roles=["admin"]))
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app), base_url="http://localhost"
        ) as http:
            body = {"agent": "shop", "input": "go"}
            run = (await http.post("/api/runs", json=body, headers={"traceparent": TRACEPARENT})).json()
            await http.get("/api/runs?search=secret")
        [pause] = (await runtime.wait(run["id"])).pauses
        recorded.switch(True)
        await decide(runtime, pause, sayso.Approve())
    assert recorded.traces(*OURS) == {TRACE} and "secret" not in recorded.text()


async def test_a_chat_passes_its_traceparent_on(sqlite_db, effects, recorded):
    async with Site.open(sayso.Runtime([shop(effects, SCRIPT)], db=sqlite_db)) as site:
        body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "secret"}]}
        await site["admin"].post("/api/agents/shop/ag-ui", json=body, headers={"traceparent": TRACEPARENT})
    assert recorded.named("execute_tool") and recorded.traces(*OURS) == {TRACE}
    assert "secret" not in recorded.text()


async def test_a_gates_call_stays_in_the_trace_that_first_made_it(sqlite_db, recorded):
    def pay(amount: int) -> None:
        with recorded.span("bank"):
            pass

    with sayso.Gate("till", policy=sayso.Policy(ask=["pay"]), db=sqlite_db) as gate:
        gated = gate.tool(pay, wait=0)
        with gate.thread("t"), recorded.span("first"), pytest.raises(sayso.Pending) as pending:
            gated(5)
        async with sayso.Runtime(db=sqlite_db) as runtime:
            await runtime.decide(pending.value.pause.id, sayso.Approve(), by="ops")
        with gate.thread("t"), recorded.span("second"):
            gated(5)
    assert recorded.ancestors("bank") == ["execute_tool pay", "run till", "first"]
    assert recorded.ancestors("pause") == ["run till", "first"]


async def test_a_remote_gates_call_is_under_its_callers_span(sqlite_db, recorded):
    async def pay(amount: int) -> None: ...

    async with sayso.Runtime([sayso.ExternalAgent("till")], db=sqlite_db) as runtime:
        app = sayso.server.app(runtime, authenticate=lambda _: sayso.server.Identity("ann", roles=["admin"]))
        async with hosted(app) as url:
            with (
                sayso.Gate("till", url=url.removesuffix("/mcp"), token="any") as gate,
                recorded.span("checkout"),
            ):
                await gate.tool(pay)(5)
    assert recorded.ancestors("execute_tool pay") == ["run till", "POST /api/calls", "checkout"]


async def test_a_gateways_call_is_in_its_clients_trace(sqlite_db, tmp_path, recorded):
    gateway = served(sqlite_db, shaky(tmp_path), policy=sayso.Policy())
    async with gateway as gate, gate.client() as client:
        with recorded.span("editor"):
            await client.call_tool("note", {"text": "a"})
    assert recorded.traces("run ", "execute_tool note") == recorded.traces("editor")


async def test_commands_export_from_the_settings_alone(tmp_path, otlp):
    url, received = otlp
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_SDK_DISABLED": "",
        "SAYSO_DB": str(tmp_path / "l.db"),
    }
    (tmp_path / "sayso.toml").write_text(
        '[agents.shop]\nmodel = { import = "shop:model" }\ntools = ["shop:pay"]\npolicy.ask = ["pay"]\n'
    )
    (tmp_path / "shop.py").write_text(
        "from sayso.testing import ScriptedModel, call\n"
        "def pay() -> None:\n    'Pay.'\n"
        "model = ScriptedModel([call('pay'), 'Paid.'])\n"
    )

    def command(*args, **more):
        line = [sys.executable, "-m", "sayso", "--json", *args]
        done = subprocess.run(line, cwd=tmp_path, env=os.environ | settings | more, capture_output=True)
        assert not done.stderr
        return json.loads(done.stdout)

    command("approve", command("run", "shop", "go")["pauses"][0]["id"], OTEL_SERVICE_NAME="desk")
    found = {(service, span.name) for service, span in received}
    assert {("sayso", "run shop"), ("desk", "pause pay"), ("desk", "execute_tool pay")} <= found
    assert len({span.trace_id for _, span in received}) == 1


async def test_another_langchain_tracer_gets_a_run_as_one_tree(sqlite_db, effects, monkeypatch):
    collector = RunCollectorCallbackHandler()
    everywhere = ContextVar("collector", default=collector), True, None, None
    monkeypatch.setattr(langchain_tracers, "_configure_hooks", [everywhere])
    async with sayso.Runtime([shop(effects, SCRIPT)], db=sqlite_db) as runtime:
        run = await begin(runtime)

    def kinds(traced):
        return [traced.run_type, *(kind for child in traced.child_runs for kind in kinds(child))]

    [root] = collector.traced_runs
    assert (root.name, root.metadata["run"], kinds(root).count("llm")) == ("shop", run.id, 2)


async def test_langsmith_gets_one_trace_across_a_pause(sqlite_db, effects):
    client = MagicMock(spec=langsmith.Client("http://127.0.0.1:1", api_key="none", auto_batch_tracing=False))
    langsmith.configure(client=client, enabled=True)
    try:
        async with sayso.Runtime([shop(effects, SCRIPT, ask=["send"])], db=sqlite_db) as runtime:
            assert (await decide(runtime, (await begin(runtime)).pauses[0], sayso.Approve())).status == "done"
    finally:
        langsmith.configure(client=None, enabled=None)
    made = [each.kwargs for each in client.create_run.call_args_list]
    [root] = [each for each in made if not each.get("parent_run_id")]
    assert {each["dotted_order"].partition(".")[0] for each in made} == {root["dotted_order"]}
    assert {each["trace_id"] for each in made} == {root["id"]}
    assert [each["run_type"] for each in made].count("llm") == 2
