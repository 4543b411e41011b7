"""Conversations."""

from fastapi import APIRouter

from sayso.ledger import Tx, tables, threads
from sayso.records import Page, Thread
from sayso.runtime.history import equal
from sayso.server import bounds
from sayso.server.failures import documented
from sayso.server.lists import MessageList, ThreadList
from sayso.server.visit import Admin, Cursor, Limit, Member

router = APIRouter(prefix="/threads", tags=["threads"])


@router.get("")
async def list_threads(
    visit: Member, agent: str | None = None, limit: Limit = bounds.DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> ThreadList:
    """Newest first."""
    where = equal((tables.threads.c.agent, agent))

    def read(tx: Tx) -> Page[Thread]:
        return threads.page(tx, [*where, *visit.scope.threads(tx, tables.threads.c.id)], limit, cursor)

    return ThreadList.of(await visit.read(read))


@router.get("/{id}", responses=documented(404))
async def get_thread(visit: Member, id: str) -> Thread:
    return await visit.runtime.thread(await visit.find(tables.threads, id))


@router.get("/{id}/messages", responses=documented(404))
async def list_messages(visit: Member, id: str) -> MessageList:
    """All of the user's conversation, without those of workers and plan steps."""
    return MessageList.of(await visit.runtime.messages(await visit.find(tables.threads, id)))


@router.delete("/{id}", status_code=204, responses=documented(404))
async def forget_thread(visit: Admin, id: str) -> None:
    """Erase the thread's content, aborting what is unfinished. Who decided what kind of thing, and when, stays."""
    await visit.runtime.forget(await visit.find(tables.threads, id), by=visit.who.name)
