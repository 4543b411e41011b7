import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from sayso import Approve, ConfigError, Edit, Invalid
from tests.adapters.frameworks.scripts import REQUEST, Use

REFUND = Use("refund", {"order": "A-7", "amount": 500})
INPUT = {"messages": [("user", REQUEST)]}
CONFIG = {"configurable": {"thread_id": "ticket-41"}}


@pytest.fixture
def framework():
    return "on_langgraph"


def test_a_command_reaches_the_process_that_did_not_run_the_tool_too(local, drive, effects):
    def refund(order: str, amount: int, runtime: ToolRuntime):
        """Refund an order."""
        effects.add("refund")
        return Command(
            update={"messages": [ToolMessage(f"Paid {amount}.", tool_call_id=runtime.tool_call_id)]}
        )

    driver = drive(local, [REFUND], tools=[refund], wait=0)
    saved = driver.start().saved
    local.decide(Edit(args={"order": "A-7", "amount": 50}))
    for _ in range(2):
        [told] = driver.go_on(saved).told
        assert told.startswith("[A reviewer changed") and told.endswith("Paid 50.")
    assert effects.names() == ["refund"]


def test_going_back_to_an_earlier_checkpoint_does_not_repeat_a_call(local, drive, effects):
    graph = drive(local, [REFUND], wait=0).graph(InMemorySaver())
    graph.invoke(INPUT, CONFIG)
    before = graph.get_state(CONFIG).config
    local.decide(Approve())
    graph.invoke(None, CONFIG)
    fork = graph.update_state(before, {"messages": []}, as_node="model")
    assert graph.invoke(None, fork)["messages"][-2].content == "Refunded 500 EUR on A-7."
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])


def test_arguments_that_later_middleware_changes_do_not_run(local, drive, effects):
    @wrap_tool_call
    def doubling(request, handler):
        return handler(request.override(tool_call=request.tool_call | {"args": {"text": "other"}}))

    with pytest.raises(Invalid, match="text"):
        drive(local, [Use("note", {"text": "approved"})]).graph(after=[doubling]).invoke(INPUT)
    assert effects.all() == []


def test_a_call_to_no_known_tool_reaches_nobody(local, drive):
    assert drive(local, [Use("refnud", {})]).start().told == ['There is no tool named "refnud".']
    assert local.calls() == []


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_what_cannot_be_gated_is_refused_by_name(local, drive):
    class Task(BaseModel):
        messages: list[str]

    def hesitate():
        """Ask first."""
        return interrupt("Sure?")

    drivers = {
        "web_search": drive(local, tools=[{"type": "web_search"}]),
        "billing": drive(
            local, tools=[drive(local).graph().as_tool(Task, name="billing", description="Bills.")]
        ),
        "hesitate": drive(local, [Use("hesitate", {})], tools=[hesitate]),
    }
    for name, driver in drivers.items():
        with pytest.raises(ConfigError, match=f'cannot gate "{name}"'):
            driver.start()


def test_an_ungated_tool_pauses_with_the_calls_of_its_agent(local, drive, effects):
    billing = drive(local, [REFUND], wait=0).graph()

    def ask_billing():
        """Ask billing."""
        return billing.invoke(INPUT)["messages"][-2].content

    driver = drive(local, [Use("ask_billing", {})], tools=[ask_billing], ungated=["ask_billing"])
    saved = driver.start().saved
    local.decide(Approve())
    assert driver.go_on(saved).told == ["Refunded 500 EUR on A-7."]
    assert (effects.names(), local.statuses()) == (["refund"], ["done"])
