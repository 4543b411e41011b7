"""Merges the servers' prompts and resources into one list of each, and finds the server that has one."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cachetools import FIFOCache
from mcp import MCPError, types
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from sayso.errors import Invalid, SaysoError, quoted, suggest
from sayso.gateway.catalog import Catalog
from sayso.gateway.request_tools import PROMPT, READ
from sayso.gateway.upstream import Upstream
from sayso.tools.mcp_lists import all_pages

logger = logging.getLogger("sayso")

LIST_SECONDS = 20
"""How long one server may take over a list, before the others' entries are sent without its own."""
MOST_LINKS = 10_000
"""Addresses from results that are remembered with their server."""

_KEYS = {"prompts": "name", "resources": "uri", "resource_templates": "uri_template"}


class Listings:
    """Where two servers list the same name or address, the first in the settings has it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._owners: dict[str, dict[str, Upstream]] = defaultdict(dict)
        """By kind of list, the server of each name or address."""
        self._links: FIFOCache[str, Upstream] = FIFOCache(MOST_LINKS)

    async def entries(self, kind: str) -> list[Any]:
        """The merged list of "prompts", "resources" or "resource_templates"."""
        upstreams = self._offering(PROMPT if kind == "prompts" else READ)
        lists = await asyncio.gather(*(_fetch(each, kind) for each in upstreams))
        entries: dict[str, Any] = {}
        owners: dict[str, Upstream] = {}
        for upstream, listed in zip(upstreams, lists, strict=True):
            for entry in listed:
                if kind == "prompts":
                    entry.name = upstream.server.prefix + entry.name
                key = getattr(entry, _KEYS[kind])
                entries.setdefault(key, entry)
                first = owners.setdefault(key, upstream)
                if first is not upstream and key not in self._owners[kind]:
                    logger.warning(
                        "%s lists %s, which is taken by %s.", upstream.title, quoted(key), first.title
                    )
        self._owners[kind] = owners
        return list(entries.values())

    async def prompt_owner(self, name: str) -> Upstream:
        """Raises `Invalid` if no server lists the prompt."""
        if name not in self._owners["prompts"]:
            await self.entries("prompts")
        if name not in (owners := self._owners["prompts"]):
            raise Invalid(f"There is no prompt named {quoted(name)}.{suggest(name, owners)}")
        return owners[name]

    async def resource_owner(self, uri: str, *, even_denied: bool = False) -> Upstream:
        """The server of a resource or a template. Raises `MCPError` if there is none."""
        able = self._offering(READ) or self._offering(READ, even_denied=even_denied)
        if len(able) == 1:
            return able[0]
        if (owner := self._known_owner(uri)) is None:
            await asyncio.gather(self.entries("resources"), self.entries("resource_templates"))
            owner = self._known_owner(uri) or self._owner_of_scheme(uri)
        if owner is None:
            raise MCPError(
                types.INVALID_PARAMS, f"No server offers the resource {quoted(uri)}.", {"uri": uri}
            )
        return owner

    def note_links(self, upstream: Upstream, content: Iterable[types.ContentBlock]) -> None:
        """A result can link to a resource that its server does not list."""
        for block in content:
            if isinstance(block, types.ResourceLink | types.EmbeddedResource):
                resource = block if isinstance(block, types.ResourceLink) else block.resource
                self._links[resource.uri] = upstream

    def _offering(self, request: str, *, even_denied: bool = False) -> list[Upstream]:
        """The servers that take this request, but for those of which the policy denies every one."""
        return [
            each
            for each in self._catalog.running
            for tool in each.possible_requests()
            if tool.name == request and (even_denied or self._catalog.offers(tool))
        ]

    def _known_owner(self, uri: str) -> Upstream | None:
        templates = self._owners["resource_templates"]
        matching = (owner for template, owner in templates.items() if _fits(template, uri))
        return self._owners["resources"].get(uri) or next(matching, None) or self._links.get(uri)

    def _owner_of_scheme(self, uri: str) -> Upstream | None:
        listed = self._owners["resources"] | self._owners["resource_templates"]
        owners = {owner for each, owner in listed.items() if each.partition(":")[0] == uri.partition(":")[0]}
        return owners.pop() if len(owners) == 1 else None


async def _fetch(upstream: Upstream, kind: str) -> list[Any]:
    """One server's entries, or none if it fails."""
    try:
        async with asyncio.timeout(LIST_SECONDS):
            pages = await all_pages(getattr(await upstream.ready(), f"list_{kind}"))
    except (MCPError, SaysoError, TimeoutError, ValueError) as error:
        if not (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND):
            cause = str(error) or f"it took over {LIST_SECONDS} seconds"
            logger.warning("%s did not list its %s: %s", upstream.title, kind.replace("_", " "), cause)
        return []
    return [entry for page in pages for entry in getattr(page, kind)]


def _fits(template: str, uri: str) -> bool:
    try:
        return template == uri or UriTemplate.parse(template).match(uri) is not None
    except InvalidUriTemplate:
        return False
