import datetime
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.tools import AgentTool, BaseTool, FunctionTool, ToolContext, google_search
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import Workflow
from google.genai import types

from sayso import Approve, ConfigError, Edit, Invalid, Pending
from tests.adapters.frameworks.scripts import Use, shop

REFUND = Use("refund", {"order": "A-7", "amount": 500})


@pytest.fixture
def framework():
    return "on_adk"


def test_a_session_goes_on_after_it_was_resumed_too_early(local, drive, effects):
    driver = drive(local, [REFUND], wait=0)
    with pytest.raises(Pending):
        driver.go_on(driver.start().saved)
    local.decide(Approve())
    assert "Refunded 500" in driver.go_on(driver.session.model_dump_json()).told[0]
    assert effects.names() == ["refund"]


def test_a_sub_agents_call_pauses_and_goes_on(local, drive, effects):
    transfer = [Use("transfer_to_agent", {"agent_name": "billing"}, "transfer")]
    driver = drive(local, transfer, tools=[], wait=0)

    def agents():
        return driver.agent(sub_agents=[drive(local, [REFUND]).agent(name="billing")])

    saved = driver.start(agents()).saved
    local.decide(Approve())
    assert driver.go_on(saved, agent=agents()).saved is None
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])


def test_the_calls_of_an_agent_tool_are_held_in_the_same_thread(local, drive, effects):
    tool = AgentTool(drive(local, [REFUND]).agent(name="billing"))
    with ThreadPoolExecutor() as elsewhere:
        run = elsewhere.submit(
            drive(local, [Use("billing", {"request": "Refund."})], tools=[tool], wait=0).start
        )
        local.decide(Approve())
        assert run.result().told == ['{"result": "Done."}']
    assert (effects.names(), len({run.thread for run in local.ask("runs")})) == (["refund"], 1)


def test_a_workflows_tool_node_pauses_and_goes_on(local, drive, effects):
    def prepare():
        return REFUND.args

    def workflow():
        steps = ("START", prepare, FunctionTool(shop(effects)[0]))
        return Workflow(name="refunds", edges=[steps])

    saved = drive(local, wait=0).start(workflow()).saved
    with pytest.raises(Pending):
        drive(local, wait=0).go_on(saved, agent=workflow())
    assert (effects.all(), local.statuses()) == ([], ["waiting"])
    local.decide(Approve())
    for _ in range(2):
        assert drive(local, wait=0).go_on(saved, agent=workflow()).saved is None
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])


def test_a_toolsets_tool_is_checked_against_its_declaration(local, drive, effects):
    class Refund(BaseTool):
        def _get_declaration(self):
            schema = types.Schema(type="OBJECT", properties={"amount": types.Schema(type="INTEGER")})
            return types.FunctionDeclaration(name="refund", parameters=schema)

        async def run_async(self, *, args, tool_context):
            effects.add("refund", **args)
            return {"paid": args["amount"]}

    class Shop(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [Refund(name="refund", description="Refunds.")]

    driver = drive(local, [Use("refund", {"amount": 500})], tools=[Shop()], wait=0)
    saved = driver.start().saved
    with pytest.raises(Invalid, match="amount"):
        local.decide(Edit(args={"amount": "lots"}))
    local.decide(Edit(args={"amount": 50}))
    driver.go_on(saved)
    assert effects.all() == [("refund", {"amount": 50})]


def test_the_agents_own_callback_comes_first_and_the_tool_keeps_its_context_and_defaults(local, drive):
    def refund(amount: int, tool_context: ToolContext, on: datetime.date = datetime.date(2030, 1, 2)):
        return f"{amount} for {tool_context.user_id} in {on.year}"

    def cap(tool, args, tool_context):
        args["amount"] = min(args["amount"], 100)

    driver = drive(local, [Use("refund", {"amount": 500})], tools=[refund], wait=0)
    saved = driver.start(driver.agent(before_tool_callback=cap)).saved
    assert local.next_pause().shown.args == {"amount": 100, "on": "2030-01-02"}
    local.decide(Approve())
    [told] = driver.go_on(saved, agent=driver.agent(before_tool_callback=cap)).told
    assert "100 for ada in 2030" in told


def test_what_cannot_be_gated_is_refused_by_name(local, drive):
    def hesitate(tool_context: ToolContext):
        tool_context.request_confirmation(hint="Sure?")

    hidden = AgentTool(drive(local).agent(name="billing"), include_plugins=False)
    agents = {
        "google_search": drive(local, tools=[google_search]).agent(),
        "code_executor": drive(local).agent(code_executor=UnsafeLocalCodeExecutor()),
        "billing": drive(local, [Use("billing", {"request": "Refund."})], tools=[hidden]).agent(),
        "hesitate": drive(local, [Use("hesitate", {})], tools=[hesitate]).agent(),
    }
    for name, agent in agents.items():
        with pytest.raises((ConfigError, RuntimeError), match=f'cannot gate "{name}"'):
            drive(local).start(agent)
