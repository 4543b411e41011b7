"""The critic, which scores an answer and sends a poor one back."""

import re
from typing import Any

from langchain_core.messages import HumanMessage

from sayso.agents.templates import prompts
from sayso.agents.templates.summaries import ask_for_json
from sayso.agents.templates.task import AgentTask, Exit, State, counted
from sayso.errors import Invalid


async def score(task: AgentTask, state: State) -> Exit:
    chat, at = task.conversation, state["at"]
    update: State = {"misreads": [], "turns": counted(state, "critic")}
    if not chat.holds(at):
        verdict, update = await ask_for_json(
            task, state, "critic", _read, answer=chat.records[at - 1].content
        )
        if verdict is None:
            return "malformed", update
        _store_score(task, *verdict)
        await task.gate.lease.flush()  # for whoever watches: the next request may be slow
    update["at"] = at + 1
    if chat.originals[at] is not None:
        return "low score", update | {"round": task.new_round()}
    return "passed" if chat.records[at].detail["passed"] else "last round", update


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


def _store_score(task: AgentTask, score: float, feedback: str) -> None:
    """People see every score. The model is sent the feedback only if it has to try again."""
    number = 1 + sum(each.role == "critic" for each in task.conversation.records[task.start :])
    passed = score >= task.agent.pass_mark
    record = task.record("critic", feedback, detail={"score": score, "passed": passed, "round": number})
    again = not passed and number < task.agent.rounds
    text = prompts.FEEDBACK.format(score=score, feedback=record.content)
    task.conversation.append(
        record, HumanMessage(text, response_metadata={"critic": number}) if again else None
    )
