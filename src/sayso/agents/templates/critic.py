"""The critic, which scores an answer and sends a poor one back."""

from langchain_core.messages import HumanMessage

from sayso.agents.templates import prompts, reading
from sayso.agents.templates.summaries import ask_for_json
from sayso.agents.templates.task import AgentTask, Exit, State, counted


async def score(task: AgentTask, state: State) -> Exit:
    chat, at = task.conversation, state["at"]
    update: State = {"misreads": [], "turns": counted(state, "critic")}
    if not chat.holds(at):
        verdict, update = await ask_for_json(
            task, state, "critic", reading.score, answer=chat.records[at - 1].content
        )
        if verdict is None:
            return "malformed", update
        _store_score(task, *verdict)
        await task.gate.lease.flush()  # for whoever watches: the next request may be slow
    update["at"] = at + 1
    if chat.originals[at] is not None:
        return "low score", update | {"round": task.new_round()}
    return "passed" if chat.records[at].detail["passed"] else "last round", update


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
