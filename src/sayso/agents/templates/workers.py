"""Turns a worker into a tool that takes a task, which is how its supervisor sees it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from sayso.agents.langgraph.saver import current
from sayso.gate.gate import RunGate
from sayso.gate.loaded import LoadedAgent
from sayso.gate.proposals import AgentScope
from sayso.ledger import Ledger, calls
from sayso.records import AgentInfo, Run, ToolInfo
from sayso.tools.results import to_json
from sayso.tools.schema import check_args, invalid_arguments
from sayso.tools.tool import Context, Result, Tool

_SCHEMA = {
    "type": "object",
    "properties": {
        "task": {
            "type": "string",
            "description": "What to do, with all that the worker needs to know for it.",
        }
    },
    "required": ["task"],
    "additionalProperties": False,
}


class Worker(LoadedAgent, Protocol):
    """An agent that is ready to run. Every such agent can take a task from a supervisor."""

    async def work(self, gate: RunGate, scope: AgentScope, task: str, name: str) -> str:
        """Continue the task that goes by `name` in the thread, and return the answer, or raise `Paused`."""

    def connect(self, model: str | None) -> object:
        """Make the clients that a run with this `model` needs, at any depth. Raises if one lacks its key."""

    async def obstacle(self, ledger: Ledger, run: Run, name: str = ...) -> str | None:
        """Why the task that goes by `name` could not go on with the agent as it is now."""


def scope_below(above: AgentScope, worker: Worker, path: Sequence[str]) -> AgentScope | None:
    """The scope at `path`, which starts with the worker's name, under the supervisor whose scope is `above`."""
    own = worker.scope(path)
    return own and AgentScope((*above.path, *own.path), (*above.policies, *own.policies), own.tools)


def tool_info(worker: AgentInfo) -> ToolInfo:
    means = ", ".join([tool.name for tool in worker.tools] + [below.name for below in worker.workers])
    description = worker.description or f"An agent that works with {means or 'no tools'}."
    return ToolInfo(name=worker.name, description=description, schema=_SCHEMA)


def as_tool(worker: Worker) -> Tool:
    info = worker.info

    async def hand_over(args: dict[str, Any], context: Context) -> Result:
        gate, above = current()
        call = await gate.lease.read(partial(calls.get, id=context.call_id))
        scope = scope_below(above, worker, [info.name])
        assert scope is not None
        scope = replace(scope, parent=call.id, round=call.round)
        return Result(to_json(await worker.work(gate, scope, args["task"], call.id)))

    return Tool(info.name, tool_info(info).description, _SCHEMA, _validate, hand_over, kind="worker")


def _validate(args: dict[str, Any]) -> dict[str, Any]:
    args = check_args(_SCHEMA, args)
    if not args["task"].strip():
        raise invalid_arguments({"task": "should say what to do"})
    return args
