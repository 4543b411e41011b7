"""The routes that list pauses, and that preview and take decisions on them."""

import json
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query
from pydantic import Field
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Text, bindparam, exists, or_, type_coerce

from sayso import limits
from sayso.errors import Forbidden
from sayso.gate import reviews
from sayso.ledger import Tx, pauses, secrets, tables
from sayso.ledger.pauses import Ask
from sayso.records import (
    Action,
    Approve,
    Decision,
    Edit,
    Page,
    Pause,
    PauseOrder,
    PauseStatus,
    ReasonKind,
    Reject,
)
from sayso.runtime import bulk
from sayso.runtime.history import pause_filter
from sayso.server import bounds
from sayso.server.access import Access, Cursor, Decider, Limit
from sayso.server.bodies import JsonRoute, RequestBody, UnmaskedRoute
from sayso.server.failures import documented
from sayso.server.identity import as_reviewer
from sayso.server.lists import DecisionResultList, PauseList

router = APIRouter(prefix="/pauses", tags=["pauses"], route_class=JsonRoute)

_pauses, _runs = tables.pauses.c, tables.runs.c
_SEARCHED = (
    _pauses.id, _pauses.shown, _pauses.facts, _pauses.reasons, tables.calls.c.path, _runs.request, _runs.started_by
)  # fmt: skip


@router.get("")
async def list_pauses(
    access: Decider,
    status: Literal[PauseStatus, "all"] = "open",
    run: str | None = None,
    thread: str | None = None,
    agent: str | None = None,
    name: str | None = None,
    reason: ReasonKind | None = None,
    search: Annotated[
        str, Query(max_length=limits.SEARCH_SIZE, description="Words that it must all have.")
    ] = "",
    sort: PauseOrder = "oldest",
    limit: Limit = bounds.DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> PauseList:
    """The inbox: what you may decide, and what your own threads wait for.

    With `run` or `thread`, it has every pause there, whoever is to decide it. By `deadline`, the soonest
    comes first, and those with none come last.
    """
    where = pause_filter(None if status == "all" else status, run, thread, agent, name, reason)
    words = search.split()
    where += map(_mentions, words)

    def read(tx: Tx) -> Page[Pause]:
        wanted = [*where, *_not_by_a_secret(tx, where, words)]
        if run is None and thread is None:
            return access.scope.inbox(tx, wanted, limit, cursor, sort)
        return pauses.page(tx, [*wanted, *access.scope.threads(tx, _pauses.thread)], limit, cursor, sort=sort)

    return PauseList.of(await access.read(read))


def _as_stored(word: str) -> str:
    return json.dumps(word, ensure_ascii=False)[1:-1]  # the columns hold JSON, with its escapes


def _mentions(word: str) -> ColumnElement[bool]:
    stored = _as_stored(word)
    return or_(*(type_coerce(column, Text).icontains(stored, autoescape=True) for column in _SEARCHED))


def _not_by_a_secret(tx: Tx, where: list[ColumnElement[bool]], words: list[str]) -> list[ColumnElement[bool]]:
    """Leaves out the pauses that have these words only behind a mask, since they would confirm a guess."""
    if not words:
        return []
    threads = tables.threads.c
    has_secrets = exists().where(threads.id == _pauses.thread, threads.secrets.is_not(None))
    hidden = []
    for pause in secrets.masked_in(tx, pauses.page(tx, [*where, has_secrets])):
        shown = [
            pause.id,
            pause.shown,
            pause.facts,
            pause.reasons,
            pause.call.path,
            pause.request,
            pause.started_by,
        ]
        text = to_json(shown).decode().lower()
        if not all(_as_stored(word).lower() in text for word in words):
            hidden.append(pause.id)
    return [_pauses.id.not_in(bindparam("hidden", hidden, literal_execute=True))] if hidden else []


@router.get("/{id}", responses=documented(404))
async def get_pause(access: Decider, id: str) -> Pause:
    """One pause with its `evidence` and `ran_before`, which lists and events leave empty."""
    await access.find(tables.pauses, id)
    return await access.runtime.pause(id)


@router.post("/{id}/decision", responses=documented(404, 409, 413, 415))
async def decide(access: Decider, id: str, decision: Annotated[Decision, Body()]) -> Pause:
    """Decide as whoever the credential says. The first decision wins, and a refused one leaves the pause open."""
    await _visible(access, id)
    return await access.runtime.decide(id, decision, by=as_reviewer(access.who, access.via))


class BulkDecision(RequestBody):
    pauses: list[str]
    decision: Annotated[Approve | Reject, Field(discriminator="type")]


@router.post("/decisions", responses=documented(413, 415))
async def decide_many(access: Decider, body: BulkDecision) -> DecisionResultList:
    """Approve or reject each pause by a decision of its own. One that is refused has an `error`, and is left alone."""
    decide = partial(access.runtime.decide, decision=body.decision, by=as_reviewer(access.who, access.via))
    return DecisionResultList.of(
        await bulk.decide_each(body.pauses, body.decision, partial(_visible, access), decide)
    )


@router.post("/{id}/preview", responses=documented(404, 409, 413, 415))
async def preview_edit(access: Decider, id: str, edit: Edit) -> Action:
    """What would run after this edit, or the error that the decision would get. Nothing is recorded."""
    await _visible(access, id)
    return await access.runtime.preview(id, edit, by=as_reviewer(access.who, access.via))


async def reveal_pause(access: Decider, id: str) -> Pause:
    """An open pause with its sensitive values, if you may decide it. That you have seen them goes on record."""
    await _visible(access, id)
    return await access.runtime.reveal(id, by=as_reviewer(access.who, access.via))


router.add_api_route(
    "/{id}/reveal",
    reveal_pause,
    methods=["POST"],
    responses=documented(404, 409),
    route_class_override=UnmaskedRoute,
)


async def _visible(access: Access, id: str) -> Pause:
    """The pause, provided that whoever is asking may see it."""
    reviewer = as_reviewer(access.who, access.via)
    pause = await access.read(lambda tx: pauses.get(tx, id))
    # Asked here too, since the answer to a late decision would tell a stranger who decided what.
    if not await access.read(lambda tx: access.scope.sees(tx, pause.thread)):
        why = reviews.bar(Ask.of(pause), pause.started_by, reviewer)
        raise Forbidden(why or f"{reviewer.name} may not see this pause. Ask a reviewer.")
    return pause
