"""What the runners run: a clerk that pays orders, alone or under a supervisor, with a scripted model."""

import asyncio
import json
import os
import time
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

import sayso
from sayso.testing import ScriptedModel, call
from soak import traps

EFFECTS = "effects.jsonl"
LARGE = 900
"""A payment over this takes two approvals."""


def effects(folder: Path) -> list[dict[str, Any]]:
    """The tools' own record. sayso never reads or writes it."""
    return [json.loads(line) for line in (folder / EFFECTS).read_text().split("\n")[:-1]]


def _happen(tool: str, context: sayso.Context, **args: Any) -> None:
    effect = {"tool": tool, "args": args, "call": context.call_id, "at": time.time(), "pid": os.getpid()}
    with Path(EFFECTS).open("a") as file:
        file.write(json.dumps(effect) + "\n")


async def pay(order: str, amount: int, context: sayso.Context) -> str:
    """Pay an order."""
    await asyncio.sleep(0.02)
    traps.spring("before effect", order)
    _happen("pay", context, order=order, amount=amount)
    traps.spring("after effect", order)
    await asyncio.sleep(0.02)
    return "paid"


def note(order: str, context: sayso.Context) -> str:
    """Write an order into the books, which needs no approval."""
    _happen("note", context, order=order)
    return "noted"


def _clerk(messages: list[BaseMessage]) -> Any:
    """Its task is a list of replies, and each of those a list of `[order, amount]`."""
    task = next(each.text for each in messages if each.type == "human")
    replies = json.loads(task[task.index("[") : task.rindex("]") + 1])
    done = sum(each.type == "ai" for each in messages)
    if done == len(replies):
        return "Done."
    first = replies[done][0][0]
    traps.spring("model", first)
    return [call("note", order=first), *(call("pay", order=o, amount=a) for o, a in replies[done])]


def _supervisor(messages: list[BaseMessage]) -> Any:
    return call("clerk", task=messages[-1].text) if messages[-1].type == "human" else "Done."


clerk = sayso.Agent(
    "clerk",
    model=ScriptedModel(_clerk),
    tools=[pay, note],
    policy=sayso.Policy(
        ask=["pay"], rules=[sayso.Rule(tool="pay", when=f"args.amount > {LARGE}", then="ask", approvals=2)]
    ),
)
supervisor = sayso.Agent("supervisor", model=ScriptedModel(_supervisor), template="meta", workers=[clerk])
app = sayso.Runtime([clerk, supervisor], origin="soak")
