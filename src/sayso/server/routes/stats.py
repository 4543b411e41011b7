"""Figures on pauses and decisions."""

from datetime import datetime

from fastapi import APIRouter

from sayso.ledger import stats, tables
from sayso.records import Stats
from sayso.runtime.history import stats_filter
from sayso.server.access import Member

router = APIRouter(tags=["pauses"])


@router.get("/stats")
async def get_stats(access: Member, agent: str | None = None, since: datetime | None = None) -> Stats:
    """How the pauses were decided, and how quickly, in the threads that you may see."""
    where = stats_filter(agent, since)
    return await access.read(
        lambda tx: stats.gather(tx, [*where, *access.scope.threads(tx, tables.pauses.c.thread)])
    )
