"""What the runners run: a clerk that pays orders, alone, under a supervisor or as a graph of its own."""

import asyncio
import inspect
import json
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import Parameter
from itertools import cycle
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import sayso
from sayso.testing import ScriptedModel, call
from soak import traps
from soak.traps import ToolFault

AGENTS = ("clerk", "supervisor", "own_graph")
EXTERNAL = "external"
RELEASE = "release.json"
EFFECTS = "effects.jsonl"
LARGE = 900
"""A payment over this takes two approvals."""

_TIMED_OUT = re.compile("TimeoutError|time limit")


def effects(folder: Path) -> list[dict[str, Any]]:
    """The tools' own record. sayso never reads or writes it."""
    return [json.loads(line) for line in (folder / EFFECTS).read_text().split("\n")[:-1]]


class Tally:
    """Follows the record of effects, and reads each line only once."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / EFFECTS
        self._read_up_to = 0
        self._payments = 0
        self._calls: set[str] = set()

    def payments(self) -> int:
        self._catch_up()
        return self._payments

    def has(self, call: str) -> bool:
        self._catch_up()
        return call in self._calls

    def _catch_up(self) -> None:
        with self._file.open("rb") as file:
            file.seek(self._read_up_to)
            for line in file.read().split(b"\n")[:-1]:
                effect = json.loads(line)
                self._read_up_to += len(line) + 1
                self._payments += is_payment(effect["tool"])
                self._calls.add(effect["call"])


def is_payment(tool: str) -> bool:
    return tool.startswith("pay")


def happen(tool: str, context: sayso.Context, **args: Any) -> None:
    effect = {"tool": tool, "args": args, "call": context.call_id, "at": time.time(), "pid": os.getpid()}
    with Path(EFFECTS).open("a") as file:
        file.write(json.dumps(effect) + "\n")


def _payment_tool(name: str, options: list[str]) -> Callable[..., Awaitable[str]]:
    """A tool that pays, with an optional argument for each of `options`."""

    async def pay(order: str, amount: int, context: sayso.Context, **chosen: bool) -> str:
        """Pay an order."""
        await asyncio.sleep(0.02)
        await _act_out(traps.spring("before effect", order))
        happen(name, context, order=order, amount=amount, **chosen)
        await _act_out(traps.spring("after effect", order))
        await asyncio.sleep(0.02)
        return "paid"

    *required, _ = inspect.signature(pay).parameters.values()
    optional = [Parameter(each, Parameter.KEYWORD_ONLY, default=True, annotation=bool) for each in options]
    pay.__name__ = name
    pay.__signature__ = inspect.Signature([*required, *optional])  # type: ignore[attr-defined]
    return pay


async def _act_out(fault: ToolFault | None) -> None:
    if fault is ToolFault.HANG:
        await asyncio.Event().wait()
    if fault is ToolFault.TIMEOUT:
        raise TimeoutError("The bank did not answer.")


def note(order: str, context: sayso.Context) -> str:
    """Write an order into the books, which needs no approval."""
    happen("note", context, order=order)
    fault = traps.spring("after note", order)
    if fault is ToolFault.HANG:
        threading.Event().wait()
    if fault is ToolFault.TIMEOUT:
        raise TimeoutError("The books did not answer.")
    return "noted"


def _clerk(payment_tools: list[str], messages: list[BaseMessage]) -> Any:
    """Its task is a list of replies, and each of those a list of `[order, amount]`.

    Like a careless model, it repeats any call whose result speaks of a timeout, whatever else that says.
    """
    task = next(each.text for each in messages if each.type == "human")
    replies = json.loads(task[task.index("[") : task.rindex("]") + 1])
    made = [each.tool_calls for each in messages if isinstance(each, AIMessage)]
    latest = zip(made[-1], messages[-len(made[-1]) :], strict=True) if made else ()
    if repeats := [call(it["name"], **it["args"]) for it, told in latest if _TIMED_OUT.search(told.text)]:
        return repeats
    done = len({it["args"]["order"] for calls in made for it in calls if it["name"] == "note"})
    if done == len(replies):
        return "Done."
    first = replies[done][0][0]
    traps.spring("model", first)
    payments = zip(cycle(payment_tools), replies[done])
    return [call("note", order=first), *(call(tool, order=o, amount=a) for tool, (o, a) in payments)]


def _supervisor(messages: list[BaseMessage]) -> Any:
    return call("clerk", task=messages[-1].text) if messages[-1].type == "human" else "Done."


def _own_graph(model: ScriptedModel, tools: list[Any], release: int) -> Any:
    """The clerk as a graph built by hand. Each release adds an edge into the tools, and one out of them."""

    async def think(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think).add_node("tools", sayso.toolbox(tools))
    builder.add_edge(START, "think").add_edge("tools", "think")
    builder.add_conditional_edges("think", tools_condition)
    for number in range(1, release + 1):
        stock, credit, audit = (f"{name}_{number}" for name in ("check_stock", "check_credit", "audit"))
        for name in (stock, credit, audit):
            builder.add_node(name, lambda state: {})
        builder.add_edge([stock, credit], "tools").add_edge("tools", audit)
    return builder


def policy(time_limit: float | None = None) -> sayso.Policy:
    large = sayso.Rule(tool="pay*", when=f"args.amount > {LARGE}", then="ask", approvals=2)
    return sayso.Policy(ask=["pay*"], rules=[large], timeout=time_limit)


def agents(release: int = 0, time_limit: float | None = None) -> list[sayso.Agent]:
    """The agents named in `AGENTS`. Each release adds a tool that pays, and an optional argument to `pay`."""
    numbers = range(1, release + 1)
    payments = [_payment_tool("pay", [f"option_{number}" for number in numbers])]
    payments += [_payment_tool(f"pay_by_route_{number}", []) for number in numbers]
    tools, script = [*payments, note], partial(_clerk, ["pay", payments[-1].__name__])
    rules = policy(time_limit)
    clerk = sayso.Agent("clerk", model=ScriptedModel(script), tools=tools, policy=rules)
    return [
        clerk,
        sayso.Agent("supervisor", model=ScriptedModel(_supervisor), template="meta", workers=[clerk]),
        sayso.Agent("own_graph", graph=_own_graph(ScriptedModel(script), tools, release), policy=rules),
    ]


clerk, supervisor, own_graph = agents()
app = sayso.Runtime([clerk, supervisor], origin="soak")
