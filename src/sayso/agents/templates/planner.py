"""The two ends of a planned task: making the plan, and writing the answer."""

from typing import Any

from langchain_core.messages import AIMessage

from sayso.agents.templates.briefing import brief
from sayso.agents.templates.forms import fill_in
from sayso.agents.templates.job import Job, Progress, counted
from sayso.agents.templates.plans import PLAN
from sayso.agents.templates.wiring import Exit
from sayso.errors import Invalid
from sayso.gate import screening
from sayso.gate.proposals import Proposal


async def plan(job: Job, state: Progress) -> Exit:
    at = state["at"]
    if job.lane.holds(at):
        return "answer", {"at": at + 1, "steps": [], "misreads": [], "turns": counted(state, "planner")}
    means = [{"name": tool.name, "description": tool.description} for tool in job.scope.tools.values()]
    sections = {"workers" if job.agent.workers else "tools": means, "steps_not_begun": state["steps"]}
    planned, update = await fill_in(job, state, "planner", _read, **sections)
    if planned is None:
        return "malformed", update
    if isinstance(planned, list):
        return "steps", update | {"steps": planned}
    job.store(job.lane, AIMessage(planned))
    return "answer", update | {"at": at + 1, "steps": []}


def _read(reply: dict[str, Any]) -> list[str] | str:
    if reply.get("steps"):
        return list(screening.validated(PLAN, {"steps": reply["steps"]})["steps"])
    answer = reply.get("answer")
    if not isinstance(answer, str) or not answer.strip():
        raise Invalid('It needs "steps", a list of at least one sentence, or else "answer", a text.')
    return answer


async def propose(job: Job, state: Progress) -> Exit:
    key = f"{job.key}/plan/{state['turns']['planner']}"
    proposal = Proposal(key, PLAN.name, {"steps": state["steps"]}, tool=PLAN)
    [call] = await job.gate.submit(job.scope_in(state), [proposal])
    if call.status == "done":
        return "accepted", {"steps": call.args["steps"], "plans": state["plans"] + 1}
    if call.status == "rejected" and call.pause:  # a person may ask for another as often as they like
        return "replan", {"steps": []}
    if state["replans"] < job.agent.max_replans:
        return "replan", {"steps": [], "replans": state["replans"] + 1}
    return "given up", {}


async def write(job: Job, state: Progress) -> Exit:
    at = state["at"]
    if not job.lane.holds(at):
        turn = state["turns"].get("writer", 0)
        briefing = await brief(job, state, "writer", turn, steps_not_begun=state["steps"])
        reply = await job.ask("writer", f"{job.key}/writer/{turn}", [briefing], speak=True)
        # Its text alone: the reply belongs to another conversation, and nobody would answer a stray call in it.
        job.store(job.lane, AIMessage(reply.text))
    return "answer", {"at": at + 1, "steps": [], "turns": counted(state, "writer")}
