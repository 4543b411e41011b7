"""Merges the servers' prompts and resources into one list of each, and finds the server that has one."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Any

from mcp import MCPError, types
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from sayso.errors import SaysoError, quoted, suggest
from sayso.gateway.catalog import Catalog
from sayso.gateway.reads_and_sampling import READ
from sayso.gateway.upstream import Upstream
from sayso.policy import Policy
from sayso.policy.explain import explain
from sayso.records import ToolInfo
from sayso.tools.mcp_lists import all_pages

logger = logging.getLogger("sayso")

LIST_SECONDS = 20
"""How long one server may take over a list, before the others' entries are sent without its own."""
MOST_LINKS = 10_000
"""Addresses from results that are remembered with their server."""


class Listings:
    """Where two servers list the same name or address, the first in the settings has it."""

    def __init__(self, catalog: Catalog, read_policy: Policy) -> None:
        self._catalog = catalog
        self._read_policy = read_policy
        self._owners: dict[str, dict[str, Upstream]] = {
            "prompts": {},
            "resources": {},
            "resource_templates": {},
        }
        self._links: dict[str, Upstream] = {}

    async def prompts(self) -> list[types.Prompt]:
        found = await self._list("prompts", [it for it in self._catalog.running if it.capabilities.prompts])
        return [prompt.model_copy(update={"name": name}) for name, prompt in found.items()]

    async def resources(self) -> list[types.Resource]:
        return list((await self._list("resources", self._readable())).values())

    async def templates(self) -> list[types.ResourceTemplate]:
        return list((await self._list("resource_templates", self._readable())).values())

    async def prompt_owner(self, name: str) -> Upstream:
        """Raises `MCPError` if no server lists the prompt."""
        if name not in self._owners["prompts"]:
            await self.prompts()
        owners = self._owners["prompts"]
        if name not in owners:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no prompt named {quoted(name)}.{suggest(name, owners)}"
            )
        return owners[name]

    async def resource_owner(self, uri: str, *, even_denied: bool = False) -> Upstream:
        """The server of a resource or a template. Raises `MCPError` if there is none."""
        able = self._readable() or [
            it for it in self._catalog.running if it.capabilities.resources and even_denied
        ]
        if len(able) == 1:
            return able[0]
        if (owner := self._known_owner(uri)) is None:
            await asyncio.gather(self.resources(), self.templates())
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
                self._links[block.uri if isinstance(block, types.ResourceLink) else block.resource.uri] = (
                    upstream
                )
                if len(self._links) > MOST_LINKS:
                    del self._links[next(iter(self._links))]

    def _readable(self) -> list[Upstream]:
        """The servers with resources, but for those of which the policy denies every read."""
        return [
            each
            for each in self._catalog.running
            if each.capabilities.resources
            and not explain(ToolInfo(name=READ, server=each.server.name), [self._read_policy]).always_denied
        ]

    def _known_owner(self, uri: str) -> Upstream | None:
        templates = self._owners["resource_templates"]
        matching = (owner for template, owner in templates.items() if _fits(template, uri))
        return self._owners["resources"].get(uri) or next(matching, None) or self._links.get(uri)

    def _owner_of_scheme(self, uri: str) -> Upstream | None:
        listed = self._owners["resources"] | self._owners["resource_templates"]
        owners = {owner for each, owner in listed.items() if each.partition(":")[0] == uri.partition(":")[0]}
        return owners.pop() if len(owners) == 1 else None

    async def _list(self, kind: str, upstreams: list[Upstream]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        owners: dict[str, Upstream] = {}
        lists = await asyncio.gather(*(_fetch(each, kind) for each in upstreams))
        for upstream, listed in zip(upstreams, lists, strict=True):
            for entry in listed:
                key = _key(upstream, entry)
                entries.setdefault(key, entry)
                if (first := owners.setdefault(key, upstream)) is not upstream and key not in self._owners[
                    kind
                ]:
                    logger.warning(
                        "%s lists %s, which is taken by %s.", upstream.title, quoted(key), first.title
                    )
        self._owners[kind] = owners
        return entries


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


def _key(upstream: Upstream, entry: types.Prompt | types.Resource | types.ResourceTemplate) -> str:
    if isinstance(entry, types.Prompt):
        return upstream.server.prefix + entry.name
    return entry.uri if isinstance(entry, types.Resource) else entry.uri_template


def _fits(template: str, uri: str) -> bool:
    try:
        return template == uri or UriTemplate.parse(template).match(uri) is not None
    except InvalidUriTemplate:
        return False
