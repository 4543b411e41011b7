"""The routes that a front end calls first: who is signed in, and which agents there are."""

from fastapi import APIRouter

from sayso.server.access import Member
from sayso.server.identity import Identity
from sayso.server.lists import AgentList

router = APIRouter(tags=["agents"])


@router.get("/me")
async def get_me(access: Member) -> Identity:
    """Whoever the credential stands for."""
    return access.who


@router.get("/agents")
async def list_agents(access: Member) -> AgentList:
    """The agents, with their tools, workers and schemas."""
    return AgentList.of(access.runtime.agents)
