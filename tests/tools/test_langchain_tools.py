import subprocess
import sys
import uuid
from contextlib import AsyncExitStack
from typing import Annotated

import pytest
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from pydantic import BaseModel, Field, model_validator

from sayso import Agent, ConfigError, Context, Invalid, Runtime
from sayso.testing import ScriptedModel
from sayso.tools.loading import load_tools, to_tool


async def run(spec, args):
    loaded = to_tool(spec)
    return await loaded.run(loaded.validate(args), Context(call_id="call-1", deps="live"))


class Transfer(BaseModel):
    source: str = Field(alias="from")
    to: str
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @model_validator(mode="after")
    def _differ(self):
        if self.source == self.to:
            raise ValueError("the accounts are the same")
        return self


@tool(args_schema=Transfer)
async def transfer(source, to, reference):
    """Move money."""
    return {"from": source, "to": to, "reference": reference}


async def test_the_tool_gets_what_was_shown():
    loaded = to_tool(transfer)
    args = loaded.validate({"from": "a", "to": "b"})
    assert (await loaded.run(args, Context())).value == args


def test_the_validators_of_its_schema_run_before_the_review():
    with pytest.raises(Invalid, match="the accounts are the same"):
        to_tool(transfer).validate({"from": "a", "to": "a"})


@pytest.mark.parametrize("name", ["state", "runtime", "id", "context"])
def test_injected_arguments_are_hidden_and_cannot_be_given(name):
    @tool
    def look(
        n: int,
        state: Annotated[dict, InjectedState],
        runtime: ToolRuntime,
        id: Annotated[str, InjectedToolCallId],
        context: Context,
    ):
        """Look."""

    loaded = to_tool(look)
    assert list(loaded.schema["properties"]) == ["n"]
    assert loaded.validate({"n": "1"}) == {"n": 1}
    with pytest.raises(Invalid) as refusal:
        loaded.validate({"n": 1, name: {}})
    assert list(refusal.value.fields) == [name]


async def test_the_context_and_the_call_id_are_filled_in():
    @tool
    def who(id: Annotated[str, InjectedToolCallId], context: Context):
        """Who."""
        return f"{id} {context.deps}"

    assert (await run(who, {})).value == "call-1 live"


async def test_every_style_of_langchain_tool_runs():
    class Square(BaseTool):
        name: str = "square"
        description: str = "Squares."

        def _run(self, n: int, run_manager=None):
            return n * n

    schema = {"type": "object", "properties": {"n": {"type": "integer", "default": 4}}}
    by_schema = StructuredTool(name="half", description="Halves.", args_schema=schema, func=lambda n: n // 2)
    assert (await run(Square(), {"n": "3"})).value == 9
    assert (await run(by_schema, {})).value == 2
    assert (await run(Tool("shout", str.upper, "Shouts."), {"tool_input": "a"})).value == "A"


async def test_an_error_that_the_tool_handles_is_still_an_error():
    def fail():
        """Fail."""
        raise ToolException("No such order.")

    result = await run(StructuredTool.from_function(fail, handle_tool_error=True), {})
    assert (result.value, result.error) == ("No such order.", True)


def test_an_argument_that_langchain_would_swallow_is_an_error_at_load():
    @tool
    def deploy(config: str = "staging"):
        """Deploy."""

    with pytest.raises(ConfigError, match='"config"'):
        to_tool(deploy)


async def test_a_plain_function_with_an_injected_parameter_is_an_error_at_load(sqlite_db):
    def close(account: Annotated[str, InjectedState("account")]): ...

    with pytest.raises(ConfigError, match='"account" is marked as injected'):
        async with Runtime([Agent("bank", model=ScriptedModel([]), tools=[close])], db=sqlite_db):
            pass


async def test_two_tools_of_one_name_are_an_error_that_says_how_to_rename_one():
    with pytest.raises(ConfigError, match=r'Two tools are called "transfer".*rename'):
        await load_tools([transfer, transfer.model_copy()], AsyncExitStack())


def test_plain_functions_load_without_langchain_or_mcp():
    script = (
        "import sys, textwrap; from sayso.tools.loading import to_tool; to_tool(textwrap.dedent);"
        "assert not {'langchain_core', 'mcp', 'jsonschema'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
