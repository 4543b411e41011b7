"""The route through which an AG-UI front end, such as CopilotKit, chats with an agent."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from sse_starlette import EventSourceResponse

from sayso.errors import NotFound, quoted, suggest
from sayso.server.access import Starter
from sayso.server.bodies import JsonRoute
from sayso.server.failures import documented

router = APIRouter(tags=["agents"], route_class=JsonRoute)


@router.post(
    "/agents/{name}/ag-ui",
    response_class=EventSourceResponse,
    status_code=200,
    responses={200: {"content": {"text/event-stream": {}}}, **documented(404, 413, 415)},
)
async def chat(access: Starter, name: str, body: Annotated[dict[str, Any], Body()]) -> EventSourceResponse:
    """Takes AG-UI's `RunAgentInput`, and streams its events. A `threadId` is private to you and this agent."""
    # Imported here, since building the protocol's models would slow every server's start.
    from sayso.server.ag_ui.exchange import Exchange, read_request

    known = [agent.name for agent in access.runtime.agents if not agent.external]
    if name not in known:
        raise NotFound(f"This server runs no agent named {quoted(name)}.{suggest(name, known)}")
    events = Exchange(access, name, read_request(body)).events()
    return EventSourceResponse((event.model_dump_json(by_alias=True) async for event in events), sep="\n")
