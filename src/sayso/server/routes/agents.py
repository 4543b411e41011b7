"""What a front end asks first: who it is, and which agents there are."""

from fastapi import APIRouter

from sayso.records import AgentInfo
from sayso.server.identity import Identity
from sayso.server.visit import Items, Member

router = APIRouter(tags=["agents"])


@router.get("/me")
async def get_me(visit: Member) -> Identity:
    """Whoever the credential stands for."""
    return visit.who


@router.get("/agents")
async def list_agents(visit: Member) -> Items[AgentInfo]:
    """The agents, with their tools, workers and schemas."""
    return Items[AgentInfo].of(visit.runtime.agents)
