"""The routes for events: a run's stored ones as a list, and a live stream of server-sent events."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException

from sayso.errors import SaysoError
from sayso.ledger import Tx, events, tables
from sayso.records import Event
from sayso.server.access import Access, Member
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented
from sayso.server.feeds import Item
from sayso.server.lists import EventList
from sayso.server.notes import withhold_notes
from sayso.server.scope import AccessScope

logger = logging.getLogger("sayso")
router = APIRouter(tags=["events"], route_class=JsonRoute)

_RECONNECT_MS = 1_000


@router.get("/runs/{id}/events", responses=documented(404))
async def list_events(access: Member, id: str) -> EventList:
    """All of the run's stored events, in order."""

    def read(tx: Tx) -> list[Event]:
        access.scope.thread_of(tx, tables.runs, id)
        return [*events.of_run(tx, id)]

    return EventList.of(await access.read(read))


@router.get(
    "/events",
    response_class=EventSourceResponse,
    status_code=200,
    responses={200: {"content": {"text/event-stream": {}}}, **documented(404)},
)
async def stream_events(
    access: Member,
    run: str | None = None,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="The last `seq` seen.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63, description="Overrides `after`.")] = None,
    erasures: Annotated[bool, Query(description="Also send `forgotten` when a thread is erased.")] = False,
) -> EventSourceResponse:
    """Server-sent events, until you close the stream. One run replays from its start; all runs begin at now.

    If `after` is past the ledger's end, the first event is a `reset`, and the stream begins as if it had none.
    """
    if run is not None:
        await access.find(tables.runs, run)
    if last_event_id is not None:
        after = last_event_id
    reset: str | None = None
    if after and after > await access.read(events.highest):
        reset, after = json.dumps({"type": "reset", "message": events.past_the_end(after)}), None
    if after is None:
        after = 0 if run else await access.read(events.settled)
    opening = ServerSentEvent(reset, event=reset and "reset", id=str(after), retry=_RECONNECT_MS, sep="\n")
    return EventSourceResponse(_frames(access, run, after, opening.encode(), erasures), sep="\n")


async def _frames(
    access: Access, run: str | None, after: int, opening: bytes, erasures: bool
) -> AsyncIterator[bytes]:
    yield opening
    try:
        async with aclosing(access.service.feeds.follow(access.ledger, run, after, access.scope)) as batches:
            async for items in batches:
                if not items:
                    continue
                if not await access.still_holds():
                    return
                wanted = [item for item in items if erasures or item.event.type != "forgotten"]
                yield b"".join([_frame(item, access.scope) for item in wanted])
    except (SaysoError, HTTPException) as error:  # the status has been sent, so a reconnect is told why
        logger.warning("An event stream ended: %s", error)


def _frame(item: Item, scope: AccessScope) -> bytes:
    form = None if scope.reads_notes else scope.name  # others are shown only their own notes
    if form not in item.frames:
        event = withhold_notes(item.event, scope)
        id = None if event.seq is None else str(event.seq)
        frame = ServerSentEvent(event.model_dump_json(), event=event.type, id=id, sep="\n")
        item.frames[form] = frame.encode()
    return item.frames[form]
