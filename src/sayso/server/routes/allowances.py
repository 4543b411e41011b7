"""The routes about allowing a tool or a command for the rest of a thread. A decision is what grants one."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from sayso.ledger import tables
from sayso.policy.allowances import offered_patterns
from sayso.records import Thread
from sayso.server.access import Member
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented
from sayso.server.lists import CommandPatterns, PatternList

router = APIRouter(responses=documented(404), route_class=JsonRoute)


@router.get("/pauses/{id}/patterns", tags=["pauses"])
async def list_patterns(access: Member, id: str) -> PatternList:
    """What an approval could give as `commands`, for each command that made the call pause."""
    await access.find(tables.pauses, id)
    pause = await access.runtime.masked(await access.runtime.pause(id))
    offered = await asyncio.to_thread(offered_patterns, pause)
    return PatternList.of([CommandPatterns(exact=each[0], wider=each[-1]) for each in offered])


@router.delete("/threads/{id}/allowances", tags=["threads"])
async def withdraw_allowances(
    access: Member,
    id: str,
    tool: Annotated[str | None, Query(description="Only what this tool was allowed.")] = None,
    command: Annotated[str | None, Query(description="Only this pattern of commands.")] = None,
) -> Thread:
    """Make calls ask again. That only tightens the policy, so whoever may see the thread may do it."""
    return await access.runtime.withdraw(await access.find(tables.threads, id), tool, command=command)
