"""One agent that may write a plan, as a call of its own, and then carries it out itself."""

from dataclasses import replace

from sayso.agents.templates import loop
from sayso.agents.templates.job import Job, Progress
from sayso.agents.templates.plans import PLAN
from sayso.agents.templates.wiring import Exit

_TOO_EARLY = (
    "It came in the same reply as a plan. Wait for the plan's result, then make the calls that it needs."
)


async def think(job: Job, state: Progress) -> Exit:
    batch = await loop.next_reply(job, "agent", job.lane, state["at"], also=[PLAN])
    names = [proposal.name for _, proposal in batch]
    return "steps" if PLAN.name in names else "calls" if names else "answer", {"at": state["at"] + 1}


async def propose(job: Job, state: Progress) -> Exit:
    """No call that came beside the plan runs: it would be carrying out a plan that nobody has accepted."""
    batch = loop.batch_at(job.lane, state["at"] - 1)
    place = [proposal.name for _, proposal in batch].index(PLAN.name)
    batch = [
        (id, replace(proposal, tool=PLAN) if index == place else replace(proposal, defect=_TOO_EARLY))
        for index, (id, proposal) in enumerate(batch)
    ]
    settled = await loop.settle(job, state, job.lane, state["at"], batch)
    at = state["at"] + len(settled)
    if settled[place].status != "done":
        return "refused", {"at": at}
    return "accepted", {
        "at": at,
        "plans": state["plans"] + 1,
        "round": job.new_round() if state["plans"] else 0,
    }
