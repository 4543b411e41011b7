"""The routes that list, read and forget threads."""

from fastapi import APIRouter

from sayso.ledger import Tx, tables, threads
from sayso.records import Page, Thread
from sayso.runtime.history import equal
from sayso.server import bounds
from sayso.server.access import Admin, Cursor, Limit, Member
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented
from sayso.server.lists import MessageList, ThreadList

router = APIRouter(prefix="/threads", tags=["threads"], route_class=JsonRoute)


@router.get("")
async def list_threads(
    access: Member, agent: str | None = None, limit: Limit = bounds.DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> ThreadList:
    """Newest first."""
    where = equal((tables.threads.c.agent, agent))

    def read(tx: Tx) -> Page[Thread]:
        return threads.page(tx, [*where, *access.scope.threads(tx, tables.threads.c.id)], limit, cursor)

    return ThreadList.of(await access.read(read))


@router.get("/{id}", responses=documented(404))
async def get_thread(access: Member, id: str) -> Thread:
    return await access.runtime.thread(await access.find(tables.threads, id))


@router.get("/{id}/messages", responses=documented(404))
async def list_messages(access: Member, id: str) -> MessageList:
    """All of the user's conversation, without those of workers and plan steps."""
    return MessageList.of(await access.runtime.messages(await access.find(tables.threads, id)))


@router.delete("/{id}", status_code=204, responses=documented(404))
async def forget_thread(access: Admin, id: str) -> None:
    """Erase the thread's content, aborting what is unfinished. Who decided what kind of thing, and when, stays."""
    await access.runtime.forget(await access.find(tables.threads, id), by=access.who.name)
