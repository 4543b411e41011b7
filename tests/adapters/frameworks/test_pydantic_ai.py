import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from pydantic import Field
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.toolsets import ExternalToolset

from sayso import Approve, ConfigError, Edit, Invalid
from tests.adapters.frameworks.scripts import REQUEST, Parcel, Use, shop

REFUND = Use("refund", {"order": "A-7", "amount": 500})


@pytest.fixture
def framework():
    return "on_pydantic_ai"


def shown_and_run(place, drive, tool, args):
    driver = drive(place, [Use("refund", args)], tools=[Tool(tool, name="refund")], wait=0)
    saved = driver.start().saved
    shown = place.next_pause().shown.args
    place.decide(Approve())
    return shown, driver.go_on(saved).told[0]


def test_a_lone_model_parameter_is_shown_in_the_form_of_its_schema(file_place, drive):
    def ship(parcel: Parcel):
        return repr(parcel)

    shown, told = shown_and_run(file_place, drive, ship, {"kilos": "2"})
    assert (shown, told) == ({"kilos": 2.0, "express": False}, "Parcel(kilos=2.0, express=False)")


def test_aliases_and_defaults_of_every_kind_run_as_they_were_shown(file_place, drive):
    def send(
        sender: Annotated[str, Field(alias="from")],
        token: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
        limit: int = None,  # noqa: RUF013
    ):
        return f"{sender} {token} {limit}"

    shown, told = shown_and_run(file_place, drive, send, {"from": "ada"})
    assert (list(shown), told) == (["from", "token"], f"ada {shown['token']} None")


def test_a_tool_with_only_a_schema_is_checked_against_it(local, drive, effects):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}, "currency": {"default": "EUR"}}}
    tool = Tool.from_schema(lambda **args: effects.add("refund", **args), "refund", "Refunds.", schema)
    driver = drive(local, [Use("refund", {"amount": 500})], tools=[tool], wait=0)
    saved = driver.start().saved
    with pytest.raises(Invalid, match="amount"):
        local.decide(Edit(args={"amount": "lots"}))
    local.decide(Approve())
    driver.go_on(saved)
    assert effects.all() == [("refund", {"amount": 500, "currency": "EUR"})]


def test_what_another_capability_makes_of_the_arguments_is_what_is_shown(local, drive):
    class Cap(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"amount": min(args["amount"], 100)}

    asyncio.run(drive(local, [REFUND], wait=0).agent(Cap()).run(REQUEST))
    assert local.next_pause().shown.args["amount"] == 100


def test_a_tools_own_validator_also_sees_an_edit(local, drive, effects):
    def check(ctx, order, amount, currency):
        if amount > 500:
            raise ModelRetry("More than was paid.")

    driver = drive(local, [REFUND], tools=[Tool(shop(effects)[0], args_validator=check)], wait=0)
    saved = driver.start().saved
    local.decide(Edit(args={"order": "A-7", "amount": 900}))
    [told] = driver.go_on(saved).told
    assert "A reviewer changed" in told and "More than was paid." in told
    assert effects.all() == []


def test_a_toolset_that_is_given_to_the_run_is_gated(local, drive, effects):
    agent = drive(local, [Use("wipe", {})], tools=[]).agent()
    asyncio.run(agent.run(REQUEST, toolsets=[FunctionToolset(shop(effects))]))
    assert (effects.all(), local.statuses()) == ([], ["denied"])


def test_the_calls_of_a_delegate_are_held_in_the_same_thread(local, drive, effects):
    delegate = drive(local, [REFUND], wait=0).agent()

    async def ask_billing():
        return (await delegate.run(REQUEST)).output

    with ThreadPoolExecutor() as elsewhere:
        run = elsewhere.submit(drive(local, [Use("ask_billing", {})], tools=[ask_billing], wait=0).start)
        local.decide(Approve())
        assert run.result().told == ["Done."]
    assert (effects.names(), len({run.thread for run in local.ask("runs")})) == (["refund"], 1)


def test_what_cannot_be_gated_is_refused_by_name(local, drive, effects):
    def close_ticket(reason: str):
        effects.add("close_ticket")

    def hesitate():
        raise ApprovalRequired

    agents = {
        "web_search": drive(local).agent(NativeTool(WebSearchTool())),
        "locate": drive(local).agent(toolsets=[ExternalToolset([ToolDefinition(name="locate")])]),
        "close_ticket": drive(local, [Use("final_result", {"reason": "r"})]).agent(output_type=close_ticket),
        "hesitate": drive(local, [Use("hesitate", {})], tools=[hesitate]).agent(),
    }
    for name, agent in agents.items():
        with pytest.raises(ConfigError, match=f'cannot gate "{name}"'):
            asyncio.run(agent.run(REQUEST))
    assert effects.all() == []
