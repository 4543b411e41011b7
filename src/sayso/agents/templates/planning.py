"""The nodes that make a plan, put it to the gate, carry out its steps and write the answer.

A plan is a call of the tool `plan`, so a policy can pause it and a reviewer can edit it like any other call.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage

from sayso.agents.templates import loop, prompts, reading
from sayso.agents.templates.summaries import ask_for_json, calls_in, summarize
from sayso.agents.templates.task import AgentTask, Exit, State, counted
from sayso.gate import screening
from sayso.gate.outcomes import decisions, has_result
from sayso.gate.proposals import Proposal
from sayso.limits import NOTE_SIZE
from sayso.records import Call
from sayso.tools.results import as_text
from sayso.tools.schema import check_args
from sayso.tools.tool import Context, Result, Tool

MOST_STEPS = 100

_AFTER_FIRST_REPLY = 2
"""A step's conversation begins with the summary and the model's first reply."""
_FAILED = re.compile(r"\W*(FAILED\b|[Ff]ailed\W*:)")


def _schema(**of_a_step: Any) -> dict[str, Any]:
    steps = {
        "description": "The steps in order, each a sentence that says what to do.",
        "type": "array",
        "items": {"type": "string", "minLength": 1, **of_a_step},
        "minItems": 1,
        "maxItems": MOST_STEPS,
    }
    return {
        "type": "object",
        "properties": {"steps": steps},
        "required": ["steps"],
        "additionalProperties": False,
    }


_CHECKED = _schema(pattern=r"\S")


async def _accept(args: dict[str, Any], context: Context) -> Result:
    listed = "\n".join(f"{number}. {step}" for number, step in enumerate(args["steps"], 1))
    return Result(f"The plan is accepted. Carry it out as it stands here:\n{listed}")


PLAN = Tool(
    "plan",
    "Set out the steps of a task that takes several, before any of them is carried out.",
    _CHECKED,
    partial(check_args, _CHECKED),
    _accept,
    kind="plan",
)
OFFERED_PLAN = replace(PLAN, schema=_schema())
"""The tool as a model sees it. The `pattern` only catches a blank step, and would tell a model nothing."""


async def plan(task: AgentTask, state: State) -> Exit:
    at = state["at"]
    if task.conversation.holds(at):
        return "answer", {"at": at + 1, "steps": [], "misreads": [], "turns": counted(state, "planner")}
    means = [{"name": tool.name, "description": tool.description} for tool in task.scope.tools.values()]
    sections = {"workers" if task.agent.workers else "tools": means, "steps_not_begun": state["steps"]}
    planned, update = await ask_for_json(task, state, "planner", _read, **sections)
    if planned is None:
        return "malformed", update
    if isinstance(planned, list):
        return "steps", update | {"steps": planned}
    task.store(task.conversation, AIMessage(planned))
    return "answer", update | {"at": at + 1, "steps": []}


def _read(text: str) -> list[str] | str:
    found = reading.plan(text)
    return found if isinstance(found, str) else list(screening.validated(PLAN, {"steps": found})["steps"])


async def propose(task: AgentTask, state: State) -> Exit:
    key = f"{task.key}/plan/{state['turns']['planner']}"
    proposal = Proposal(key, PLAN.name, {"steps": state["steps"]}, tool=PLAN)
    [call] = await task.gate.submit(task.scope_in(state), [proposal])
    if call.status == "done":
        return "accepted", {"steps": call.args["steps"], "plans": state["plans"] + 1}
    if call.status == "rejected" and call.pause:  # a person may ask for another as often as they like
        return "replan", {"steps": []}
    if state["replans"] < task.agent.max_replans:
        return "replan", {"steps": [], "replans": state["replans"] + 1}
    return "given up", {}


async def think_in_step(role: str, task: AgentTask, state: State) -> Exit:
    """Each step is a loop in a conversation of its own, which ends with the model's report."""
    number, (step, *later) = state["turns"].get("step", 0), state["steps"]
    chat, at = await task.step_conversation(number), state["step_at"]
    if not chat.holds(0):
        summary = await summarize(task, state, role, number, your_step=step)
        chat.append(task.record("user", step, detail={"step": number + 1}), summary)
        await task.gate.lease.flush()  # for whoever watches: the next request may be slow
    if await loop.next_reply(task, role, chat, at):
        return "calls", {"step_at": at + 1}

    update: State = {"steps": later, "step_at": 1, "setback": None, "turns": counted(state, "step")}
    if not (state["setback"] or _FAILED.match(chat.records[at].content)):
        return "next step" if later else "finished", update
    if state["replans"] >= task.agent.max_replans:
        return "finished", update
    return "replan", update | {"replans": state["replans"] + 1, "round": task.new_round()}


async def act_in_step(task: AgentTask, state: State) -> Exit:
    """A refused call fails the step, even a worker's. An error fails it only if it is among the step's last calls."""
    chat, at = await task.step_conversation(state["turns"].get("step", 0)), state["step_at"]
    batch = loop.batch_at(chat, at - 1)
    if state["turns"].get("step") and at == _AFTER_FIRST_REPLY:
        edited = [call for call in await calls_in(task, task.gate.run.id) if call.edited]
        if edited:
            batch = [(id, _unless_done_already(task, proposal, edited)) for id, proposal in batch]
    settled = await loop.settle(task, state, chat, at, batch)
    update: State = {"step_at": at + len(settled), "setback": None}
    below = [each for call in settled for each in await loop.calls_under(task, call) if each.kind != "plan"]
    refused = any(call.status != "error" and not has_result(call) for call in (*settled, *below))
    if refused or state["setback"] == "refusal":
        update["setback"] = "refusal"
    elif any(call.status == "error" and not _was_done_already(call) for call in settled):
        update["setback"] = "error"
    return "results", update


def _unless_done_already(task: AgentTask, proposal: Proposal, edited: list[Call]) -> Proposal:
    """Turns a call down if an earlier step has made it, and a reviewer edited it there.

    A model often runs ahead of its step. The step that was planned for the call then proposes it again, and the
    reviewer should not have to decide twice. A model that insists reaches the gate, which pauses the call.
    """
    new = screening.draft(task.gate.run, task.scope, proposal)  # validated, as the stored arguments are
    for call in edited:
        forms = [(call.name, call.args), (call.proposed.name, call.proposed.args)]
        if call.status == "done" and new.status != "error" and (new.name, new.args) in forms:
            told = [prompts.DONE_ALREADY, *decisions([call]), "Its result:", as_text(call.result)[:NOTE_SIZE]]
            return replace(proposal, defect=" ".join(told))
    return proposal


def _was_done_already(call: Call) -> bool:
    return (call.message or "").startswith(prompts.DONE_ALREADY)


async def write(task: AgentTask, state: State) -> Exit:
    at = state["at"]
    if not task.conversation.holds(at):
        turn = state["turns"].get("writer", 0)
        summary = await summarize(task, state, "writer", turn, steps_not_begun=state["steps"])
        reply = await task.ask("writer", f"{task.key}/writer/{turn}", [summary], stream=True)
        # Its text alone: the reply belongs to another conversation, and nobody would answer a stray call in it.
        task.store(task.conversation, AIMessage(reply.text))
    return "answer", {"at": at + 1, "steps": [], "turns": counted(state, "writer")}


# In the hybrid template, one agent decides whether to plan, and carries out its plan itself.


async def think_or_plan(task: AgentTask, state: State) -> Exit:
    batch = await loop.next_reply(task, "agent", task.conversation, state["at"], also=[OFFERED_PLAN])
    names = [proposal.name for _, proposal in batch]
    return "steps" if PLAN.name in names else "calls" if names else "answer", {"at": state["at"] + 1}


async def propose_own_plan(task: AgentTask, state: State) -> Exit:
    """No call that came beside the plan runs: it would be carrying out a plan that nobody has accepted."""
    batch = loop.batch_at(task.conversation, state["at"] - 1)
    place = [proposal.name for _, proposal in batch].index(PLAN.name)
    for index, (id, proposal) in enumerate(batch):
        change: Any = {"tool": PLAN} if index == place else {"defect": prompts.BESIDE_A_PLAN}
        batch[index] = id, replace(proposal, **change)
    settled = await loop.settle(task, state, task.conversation, state["at"], batch)
    at = state["at"] + len(settled)
    if settled[place].status != "done":
        return "refused", {"at": at}
    round = task.new_round() if state["plans"] else 0
    return "accepted", {"at": at, "plans": state["plans"] + 1, "round": round}
