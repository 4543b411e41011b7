"""Carrying out a plan. Each step is a loop in a conversation of its own, which ends with a report."""

import re

from sayso.agents.templates import loop
from sayso.agents.templates.briefing import brief, step_lane
from sayso.agents.templates.job import Job, Progress, counted
from sayso.agents.templates.wiring import Exit
from sayso.gate.outcomes import has_result

_FAILED = re.compile(r"\W*(FAILED\b|[Ff]ailed\W*:)")


async def think(role: str, job: Job, state: Progress) -> Exit:
    number, (step, *later) = state["turns"].get("step", 0), state["steps"]
    lane, at = await step_lane(job, number), state["step_at"]
    if not lane.holds(0):
        briefing = await brief(job, state, role, number, your_step=step, later_steps=later)
        lane.append(job.record("user", step, detail={"step": number + 1}), briefing)
        await job.gate.lease.flush()  # for whoever watches: the next request may be slow
    if await loop.next_reply(job, role, lane, at):
        return "calls", {"step_at": at + 1}

    update: Progress = {"steps": later, "step_at": 1, "setback": None, "turns": counted(state, "step")}
    if not (state["setback"] or _FAILED.match(lane.records[at].content)):
        return "next step" if later else "finished", update
    if state["replans"] >= job.agent.max_replans:
        return "finished", update
    return "replan", update | {"replans": state["replans"] + 1, "round": job.new_round()}


async def act(job: Job, state: Progress) -> Exit:
    """A refusal spoils the step for good. An error does only if the model makes no call after it that works."""
    lane, at = await step_lane(job, state["turns"].get("step", 0)), state["step_at"]
    settled = await loop.settle(job, state, lane, at, loop.batch_at(lane, at - 1))
    update: Progress = {"step_at": at + len(settled), "setback": None}
    if state["setback"] == "refusal" or any(
        call.status != "error" and not has_result(call) for call in settled
    ):
        update["setback"] = "refusal"
    elif any(call.status == "error" for call in settled):
        update["setback"] = "error"
    return "results", update
