import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import Agent, Runner, RunState, ToolOutputImage, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio
from pydantic import BaseModel

from sayso import Approve, ConfigError, Edit, Invalid
from sayso.adapters.openai_agents import Approvals, resume
from tests.adapters.frameworks.on_openai_agents import Driver
from tests.adapters.frameworks.scripts import REQUEST, Use, shop

REFUND = Use("refund", {"order": "A-7", "amount": 500})


@pytest.fixture
def framework():
    return "on_openai_agents"


def scripted(name, *script, **settings):
    return Agent(name, model=Driver(None, [], list(script)).model(), **settings)


def billing(effects, *before):
    return scripted("billing", *before, [REFUND], tools=[function_tool(each) for each in shop(effects)])


def pause_approve_and_go_on(place, build):
    """Each step has new agents, as another process would."""
    paused = asyncio.run(Runner.run(build(), REQUEST))
    assert [each.name for each in paused.interruptions] == ["refund"]
    place.decide(Approve())

    async def go_on():
        state = await RunState.from_string(agent := build(), paused.to_state().to_string())
        return await Runner.run(agent, resume(state))

    assert asyncio.run(go_on()).final_output == "Done."


@pytest.mark.parametrize("link", [lambda agent: agent, handoff], ids=["an agent", "a handoff"])
def test_a_hand_off_is_gated_even_if_it_is_added_later(local, effects, link):
    def build():
        transfer = [Use("transfer_to_billing", {}, "transfer")]
        triage = Approvals(local.gate(), wait=0).add_to(scripted("triage", transfer))
        triage.handoffs.append(link(specialist := billing(effects, transfer)))
        specialist.handoffs.append(triage)
        return triage

    pause_approve_and_go_on(local, build)
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])


def test_an_agent_that_a_hand_off_picks_when_it_is_taken_is_gated(local, effects):
    transfer = [Use("transfer_to_anyone", {}, "transfer")]
    link = handoff(anyone := Agent("anyone"))

    async def pick(context, arguments):
        return billing(effects, transfer)

    link.on_invoke_handoff = pick
    triage = Approvals(local.gate(), wait=0).add_to(scripted("triage", transfer, handoffs=[link]))
    assert asyncio.run(Runner.run(triage, REQUEST)).last_agent is not anyone
    assert (effects.all(), local.statuses()) == ([], ["waiting"])


def test_the_calls_of_an_agent_as_a_tool_are_held_in_the_same_thread(local, effects):
    tool = billing(effects).as_tool("ask_billing", "Asks billing.")
    agent = scripted("front", [Use("ask_billing", {"input": REQUEST})], tools=[tool])
    Approvals(local.gate(), wait=0).add_to(agent)
    with ThreadPoolExecutor() as elsewhere:
        run = elsewhere.submit(asyncio.run, Runner.run(agent, REQUEST))
        local.decide(Approve())
        assert run.result().final_output == "Done."
    assert (effects.names(), local.statuses()) == (["refund"], ["done", "done"])
    assert len({run.thread for run in local.ask("runs")}) == 1


def test_an_ungated_agent_as_a_tool_pauses_with_its_own_calls(local, effects):
    def build():
        tool = billing(effects).as_tool("ask_billing", "Asks billing.")
        agent = scripted("front", [Use("ask_billing", {"input": REQUEST}, "ask")], tools=[tool])
        return Approvals(local.gate(), wait=0, ungated=["ask_billing"]).add_to(agent)

    pause_approve_and_go_on(local, build)
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])


def test_a_clone_with_other_tools_is_gated_in_a_streamed_run(local, effects):
    agent = Approvals(local.gate()).add_to(scripted("support", [Use("wipe", {})]))

    async def stream():
        run = Runner.run_streamed(agent.clone(tools=[function_tool(each) for each in shop(effects)]), REQUEST)
        return [event async for event in run.stream_events()]

    asyncio.run(stream())
    assert (effects.all(), local.statuses()) == ([], ["denied"])


async def test_an_mcp_servers_tools_are_gated(local, effects):
    command = {
        "command": sys.executable,
        "args": ["-m", "tests.adapters.frameworks.mcp_server", str(effects.path)],
    }
    async with MCPServerStdio(command, client_session_timeout_seconds=90) as server:
        agent = Approvals(local.gate(), wait=0).add_to(scripted("support", [REFUND], mcp_servers=[server]))
        paused = await Runner.run(agent, REQUEST)
        assert local.next_pause().shown.args["currency"] == "EUR"
        local.decide(Edit(args={"order": "A-7", "amount": 50}))
        await Runner.run(agent, resume(paused.to_state()))
    assert effects.all() == [("refund", {"order": "A-7", "amount": 50, "currency": "EUR"})]


def test_a_hosted_tool_is_refused_by_name_unless_it_is_ungated(local):
    with pytest.raises(ConfigError, match=r'cannot gate "web_search".*ungated=\["web_search"\]'):
        Approvals(local.gate()).add_to(Agent("front", handoffs=[Agent("back", tools=[WebSearchTool()])]))
    agent = Approvals(local.gate()).add_to(scripted("support"))
    agent.tools.append(WebSearchTool())
    with pytest.raises(ConfigError, match="web_search"):
        asyncio.run(Runner.run(agent, REQUEST))
    agent = Approvals(local.gate(), ungated=["web_search"]).add_to(
        scripted("support", tools=[WebSearchTool()])
    )
    assert asyncio.run(Runner.run(agent, REQUEST)).final_output == "Done."


def test_a_tools_own_approval_is_not_dropped_silently(local, effects):
    with pytest.raises(ConfigError, match=r'"refund".*needs_approval'):
        Approvals(local.gate()).add_to(
            Agent("a", tools=[function_tool(shop(effects)[0], needs_approval=True)])
        )


def test_wrong_settings_are_named(local):
    with pytest.raises(ConfigError, match="list of names"):
        Approvals(local.gate(), ungated="web_search")
    with pytest.raises(Invalid, match="wait"):
        Approvals(local.gate(), wait="5m")
    with pytest.raises(ConfigError, match=r"sayso\.Gate"):
        Approvals(Agent("support"))
    with pytest.raises(ConfigError, match="has Approvals already"):
        Approvals(local.gate()).add_to(Approvals(local.gate()).add_to(Agent("support")))


def test_arguments_that_are_empty_or_not_json_do_not_end_a_run_that_holds(local, drive):
    told = drive(local, [Use("wipe", "", "1"), Use("note", '{"text": "cut', "2")]).start().told
    assert "The policy denied" in told[0] and "must be a JSON object" in told[1]


def test_a_tools_timeout_leaves_its_outcome_unknown(local, drive):
    @function_tool(timeout=0.01)
    async def send() -> str:
        await asyncio.Event().wait()

    [told] = drive(local, [Use("send", {})], tools=[send]).start().told
    assert "timed out" in told
    assert local.statuses() == ["unknown"]


class Receipt(BaseModel):
    amount: int


@pytest.mark.parametrize("kind", ["an image", "a typed output"])
def test_the_model_is_told_of_an_edit_whatever_the_tool_returns(local, drive, kind):
    @function_tool(output_type=Receipt if kind == "a typed output" else None)
    def refund(order: str, amount: int):
        return (
            Receipt(amount=amount) if kind == "a typed output" else ToolOutputImage(file_id=f"file-{amount}")
        )

    saved = drive(local, [REFUND], tools=[refund], wait=0).start().saved
    local.decide(Edit(args={"order": "A-7", "amount": 50}))
    [told] = drive(local, [REFUND], tools=[refund], wait=0).go_on(saved).told
    assert "A reviewer changed" in told
    assert ('"input_image"' if kind == "an image" else '\n{"amount": 50}') in told
