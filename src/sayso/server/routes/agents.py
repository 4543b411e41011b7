"""What a front end asks first: who it is, and which agents there are."""

from fastapi import APIRouter

from sayso.server.identity import Identity
from sayso.server.lists import AgentList
from sayso.server.visit import Member

router = APIRouter(tags=["agents"])


@router.get("/me")
async def get_me(visit: Member) -> Identity:
    """Whoever the credential stands for."""
    return visit.who


@router.get("/agents")
async def list_agents(visit: Member) -> AgentList:
    """The agents, with their tools, workers and schemas."""
    return AgentList.of(visit.runtime.agents)
