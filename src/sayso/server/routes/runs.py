"""The routes that start, read, switch, abort and resume runs."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request
from pydantic import BeforeValidator, ConfigDict, StrictBool
from pydantic_core import PydanticCustomError
from sqlalchemy import Table

from sayso.errors import Forbidden
from sayso.gate.caller import unless
from sayso.ledger import search, tables
from sayso.records import Run, StrictRecord
from sayso.server import bounds
from sayso.server.access import Access, Cursor, Limit, Member, Starter
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented
from sayso.server.filters import Filtered
from sayso.server.identity import require
from sayso.server.lists import CallList, NameList, RunList

router = APIRouter(prefix="/runs", tags=["runs"], route_class=JsonRoute)

Wait = Annotated[
    float, Query(ge=0, le=bounds.WAIT_SECONDS, description="Seconds to hold until the run pauses or ends.")
]


def _toggle_or_names(value: object) -> object:
    """Gives one error. pydantic would give one for each member of the union, under names that are no fields."""
    if isinstance(value, bool) or (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        return value
    raise PydanticCustomError("interrupt", "must be true, false or a list of names")


class NewRun(StrictRecord):
    """Who starts it is for the credential to say, and the model for the server."""

    model_config = ConfigDict(
        defer_build=False,  # FastAPI warns of a body that it has to build later
        json_schema_extra={"examples": [{"agent": "calculator", "input": "2-10*5", "interrupt": True}]},
    )

    agent: str
    input: Any
    thread: str | None = None
    interrupt: Annotated[StrictBool | list[str], BeforeValidator(_toggle_or_names)] = False
    review_plan: StrictBool = False
    context: dict[str, Any] | None = None
    if_paused: Literal["refuse", "abort"] = "refuse"


class Switches(StrictRecord):
    """A switch that is left out stays as it is."""

    model_config = ConfigDict(defer_build=False, json_schema_extra={"examples": [{"interrupt": True}]})

    interrupt: Annotated[StrictBool | list[str] | None, BeforeValidator(_toggle_or_names)] = None
    review_plan: StrictBool | None = None


_NOTE_BODY = {
    "requestBody": {
        "content": {
            "application/json": {
                "schema": {
                    "type": "object",
                    "properties": {"note": {"type": "string", "description": "For the record."}},
                }
            }
        }
    }
}


async def _note_in(request: Request) -> str | None:
    """The body's `note`. Any other body is ignored, because a stop must not be refused for it."""
    with suppress(ValueError, RecursionError):
        match json.loads(await request.body()):
            case {"note": str(note)}:
                return note
    return None


@router.post("", status_code=201, responses=documented(404, 409, 413, 415))
async def start_run(
    access: Starter,
    new: NewRun,
    idempotency_key: Annotated[str | None, Header(description="The same key gives the same run.")] = None,
    wait: Wait = 0,
) -> Run:
    """Start a run, on a new thread or on one of your own. Setting `context` takes the role of that name."""
    if new.context is not None:
        require(access.who, "context")
    context = new.context
    if new.thread is not None:
        await _must_own(access, tables.threads, new.thread)
        if context is None and access.who.context:  # so that a thread started under another is refused
            context = (await access.runtime.thread(new.thread)).context
    run = await access.runtime.start(
        new.agent,
        new.input,
        thread=new.thread,
        interrupt=new.interrupt,
        review_plan=new.review_plan,
        context=(context or {}) | access.who.context if access.who.context else context,
        if_paused=new.if_paused,
        by=access.who.name,
        idempotency_key=idempotency_key,
    )
    return await _wait_for(access, run.id, wait) if wait else run


@router.get("")
async def list_runs(
    access: Member, wanted: Filtered, limit: Limit = bounds.DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> RunList:
    """The runs that meet every filter that is given, newest first."""
    return RunList.of(await access.find_runs(wanted, limit, cursor))


@router.get("/agents")
async def list_recorded_agents(access: Member) -> NameList:
    """The names of the agents that have runs which you may see, also of those that have been removed."""
    return NameList.of(await search.agents(access.ledger, access.viewer))


@router.get("/{id}", responses=documented(404))
async def get_run(access: Member, id: str, wait: Wait = 0) -> Run:
    """The run, with its open pauses."""
    await access.find(tables.runs, id)
    return await (_wait_for(access, id, wait) if wait else access.runtime.run(id))


@router.get("/{id}/calls", responses=documented(404))
async def list_calls(access: Member, id: str) -> CallList:
    """All of the run's calls in the order in which they were proposed, those of its workers included."""
    await access.find(tables.runs, id)
    return CallList.of(await access.runtime.calls(id))


@router.post("/{id}/switches", responses=documented(404, 409, 413, 415))
async def switch_run(access: Starter, id: str, switches: Switches) -> Run:
    """Change what one of your own runs pauses at, from its next call on. Pauses that are open stay open."""
    await access.find(tables.runs, id)
    if not access.scope.everything and (await access.runtime.run(id)).started_by != access.who.name:
        raise Forbidden("Only whoever started this run, or an admin, may change its switches.")
    return await access.runtime.switch(id, interrupt=switches.interrupt, review_plan=switches.review_plan)


@router.post("/{id}/abort", responses=documented(404, 409, 413), openapi_extra=_NOTE_BODY)
async def abort_run(access: Starter, id: str, request: Request) -> Run:
    """End one of your own runs. Nothing of it starts afterwards. The body may be left out."""
    await _must_own(access, tables.runs, id)
    return await access.runtime.abort(id, by=access.who.name, note=await _note_in(request))


@router.post("/{id}/resume", responses=documented(404, 409))
async def resume_run(access: Starter, id: str) -> Run:
    """Carry one of your own runs on after a failure. No tool is repeated."""
    await _must_own(access, tables.runs, id)
    return await access.runtime.resume(id)


async def _must_own(access: Access, table: Table, id: str) -> None:
    if not await access.read(lambda tx: access.scope.owns(tx, access.scope.thread_of(tx, table, id))):
        raise Forbidden(
            "Only whoever started this thread, or an admin, may do this. Decide its pause instead."
        )


async def _wait_for(access: Access, run: str, seconds: float) -> Run:
    """The run once it has paused or ended, or as it is when the time is up or the server stops."""
    stopped = await unless(access.service.closing, access.runtime.wait(run, seconds))
    return stopped or await access.runtime.run(run)
