"""The critic, which scores an answer and sends a poor one back."""

import re
from typing import Any

from langchain_core.messages import HumanMessage

from sayso.agents.templates import prompts
from sayso.agents.templates.forms import fill_in
from sayso.agents.templates.job import Job, Progress, counted
from sayso.agents.templates.wiring import Exit
from sayso.errors import Invalid


async def score(job: Job, state: Progress) -> Exit:
    lane, at = job.lane, state["at"]
    update: Progress = {"misreads": [], "turns": counted(state, "critic")}
    if not lane.holds(at):
        verdict, update = await fill_in(job, state, "critic", _read, answer=lane.records[at - 1].content)
        if verdict is None:
            return "malformed", update
        _remark(job, *verdict)
        await job.gate.lease.flush()  # for whoever watches: the next request may be slow
    update["at"] = at + 1
    if lane.natives[at] is not None:
        return "low score", update | {"round": job.new_round()}
    return "passed" if lane.records[at].detail["passed"] else "last round", update


def _read(reply: dict[str, Any]) -> tuple[float, str]:
    score, feedback = reply.get("score"), reply.get("feedback") or ""
    if isinstance(score, str) and re.fullmatch(r"[01](\.[0-9]+)?", score):
        score = float(score)
    if isinstance(feedback, list) and all(isinstance(each, str) for each in feedback):
        feedback = "\n".join(feedback)
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise Invalid('"score" must be a number from 0 to 1.')
    if not isinstance(feedback, str):
        raise Invalid('"feedback" must be text.')
    return float(score), feedback


def _remark(job: Job, score: float, feedback: str) -> None:
    """The model sees the remark only if it has to try again."""
    number = 1 + sum(each.role == "critic" for each in job.lane.records[job.opening :])
    passed = score >= job.agent.pass_mark
    record = job.record("critic", feedback, detail={"score": score, "passed": passed, "round": number})
    again = not passed and number < job.agent.rounds
    text = prompts.FEEDBACK.format(score=score, feedback=record.content)
    job.lane.append(record, HumanMessage(text, response_metadata={"critic": number}) if again else None)
