"""Reads the lists that an MCP server offers, so that a bad entry or an odd cursor costs as little as it can."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.types.methods import validate_server_result
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

MOST_PAGES = 1_000

_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


async def all_pages(fetch: Callable[..., Awaitable[types.PaginatedResult]]) -> list[Any]:
    """Every page of a list. `fetch` takes a `cursor`.

    By the spec an empty cursor is a cursor like any other, but some servers mean "no more" by it. Such a
    server then repeats its first page or answers with an error, and either ends the list.
    """
    pages = [await fetch(cursor=None)]
    used: set[str] = set()
    while (cursor := pages[-1].next_cursor) is not None and cursor not in used and len(pages) < MOST_PAGES:
        used.add(cursor)
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if cursor or type(error) is not MCPError:  # a subclass means that the server did not answer
                raise
            break
        if page == pages[0]:
            break
        pages.append(page)
    return pages


def drop_invalid(method: str, page: dict[str, Any], version: str) -> dict[str, str]:
    """Remove the entries for which a client would refuse the whole page. Returns each one's name and fault."""
    key = _LISTS.get(method, "")
    if not isinstance(entries := page.get(key), list):
        return {}
    if not _fault(method, entries):
        return {}
    faults, page[key] = {}, []
    for entry in entries:
        plain = {k: v for k, v in entry.items() if k != "outputSchema"} if isinstance(entry, dict) else {}
        if fault := _fault(method, [plain]):
            faults[str(plain.get("name"))] = fault
        else:
            # An output schema that is not an object is valid only in the 2026 protocol.
            is_valid = version > LATEST_HANDSHAKE_VERSION and isinstance(entry.get("outputSchema"), dict)
            page[key].append(entry if is_valid or not _fault(method, [entry]) else plain)
    return faults


def _fault(method: str, entries: list[Any]) -> str | None:
    """Why a client of the last protocol before 2026, which is the stricter one, would refuse these."""
    try:
        validate_server_result(method, LATEST_HANDSHAKE_VERSION, {_LISTS[method]: entries})
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg']}"
    return None
