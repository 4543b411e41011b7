"""The routes for events: a run's stored ones as a list, and a live stream of server-sent events."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException

from sayso.errors import SaysoError
from sayso.ledger import Tx, events, tables
from sayso.records import Event, TextEvent
from sayso.runtime import streaming
from sayso.server import bounds
from sayso.server.access import Access, Member
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented
from sayso.server.lists import EventList
from sayso.server.notes import withhold_notes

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
) -> EventSourceResponse:
    """Server-sent events, until you close the stream. One run replays from its start; all runs begin at now."""
    if run is not None:
        await access.find(tables.runs, run)
    if last_event_id is not None:
        after = last_event_id
    if after is None:
        after = 0 if run else await access.read(Tx.last_event)
    return EventSourceResponse(_frames(access, run, after), sep="\n")


async def _frames(access: Access, run: str | None, after: int) -> AsyncIterator[ServerSentEvent]:
    yield ServerSentEvent(id=str(after), retry=_RECONNECT_MS)
    where = [] if run else access.scope.events()
    in_sight: dict[str, bool] = {}
    checked = time.monotonic()
    try:
        async with aclosing(streaming.stream(access.ledger, run, after, follow=True, where=where)) as stream:
            async for event in stream:
                if time.monotonic() - checked > bounds.RECHECK_SECONDS:
                    if await access.service.credentials.identify(access.request) != access.who:
                        return
                    checked, in_sight = time.monotonic(), {}
                if not isinstance(event, TextEvent):
                    in_sight[event.thread] = True
                elif not run:  # text is not stored, so `where` misses it
                    if event.thread not in in_sight:
                        in_sight[event.thread] = await access.read(
                            partial(access.scope.sees, thread=event.thread)
                        )
                    if not in_sight[event.thread]:
                        continue
                id = None if event.seq is None else str(event.seq)
                data = withhold_notes(event, access.scope).model_dump_json()
                yield ServerSentEvent(data, event=event.type, id=id)
    except (SaysoError, HTTPException) as error:  # the status has been sent, so a reconnect is told why
        logger.warning("An event stream ended: %s", error)
