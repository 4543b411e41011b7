"""The route that exports calls or runs as a file."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from sayso.export import entries, files
from sayso.server.access import Member
from sayso.server.filters import Filtered
from sayso.server.notes import withhold_notes

router = APIRouter(tags=["export"])

_BATCH = entries.BATCH
_MEDIA = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
)
async def export(
    access: Member,
    wanted: Filtered,
    of: Annotated[entries.Subject, Query(description="What each line or row stands for.")] = "calls",
    format: files.Format = "jsonl",
) -> StreamingResponse:
    """The runs that match, or all of their calls, oldest first."""
    find_runs = partial(access.find_runs, wanted, newest_first=False)
    for_reader = partial(withhold_notes, scope=access.scope)
    pieces = files.write(entries.Entries(access.ledger, of, find_runs, for_reader, _BATCH), format)
    first = await anext(pieces)  # a failure up to here can still be answered with a status and a cause

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    headers = {"Content-Disposition": f'attachment; filename="sayso-{of}.{format}"'}
    return StreamingResponse(body(), media_type=_MEDIA[format], headers=headers)
