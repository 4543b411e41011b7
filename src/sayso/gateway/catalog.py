"""Starts the servers behind a gateway, checks the policy against them, and says which server has which tool."""

import asyncio
import json
import logging
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import types
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged

from sayso.errors import ConfigError
from sayso.gateway.policies import Policies
from sayso.gateway.recipients import EVERYTHING, Clients
from sayso.gateway.upstream import Upstream
from sayso.policy import verify
from sayso.policy.table import refusal
from sayso.records import ToolInfo
from sayso.tools.loading import check_distinct
from sayso.tools.mcp import McpServer
from sayso.tools.tool import Tool

logger = logging.getLogger("sayso")

STRAGGLER_SECONDS = 10.0
"""How long the other servers get to start once the first is up. Any that takes longer joins when it is ready."""
RETRY_SECONDS = (1.0, 60.0)
"""The first and the longest pause between two attempts to start a server."""


class Catalog:
    def __init__(self, servers: Sequence[McpServer], policies: Policies, clients: Clients) -> None:
        self.running: list[Upstream] = []
        """The servers that have started, in the order of the settings."""
        self.servers = servers
        self._policies = policies
        self._clients = clients
        self._all: list[Upstream] = []
        self._starting = asyncio.Lock()
        self._retries: list[asyncio.Task[None]] = []
        self._misfit: ConfigError | None = None

    async def start(self, *, strict: bool = False) -> None:
        """Start the servers, unless that has been done. One that fails is tried again in the background.

        Raises `ConfigError` if the policy does not fit their tools, or if none starts. With `strict`, all must.
        """
        if not self.running:
            async with self._starting:
                if not self.running:
                    await self._start(strict)
        if self._misfit:
            raise ConfigError(self._misfit.message)

    async def aclose(self) -> None:
        for retry in self._retries:
            retry.cancel()
        await asyncio.gather(*self._retries, *(each.close() for each in self._all), return_exceptions=True)

    def owner(self, tool: str) -> Upstream | None:
        return next((each for each in self.running if tool in each.tools), None)

    def offered(self, *, any_output: bool = True) -> list[types.Tool]:
        """What a client is shown: the tools that the gateway offers.

        Without `any_output`, an output schema is left out unless it describes an object, as older protocols ask.
        """
        return [
            _as_offered(each.listed[name], name, any_output)
            for each in self.running
            for name, tool in each.tools.items()
            if self.owner(name) is each and self.offers(tool)
        ]

    def offers(self, tool: Tool) -> bool:
        """Whether any arguments could get a call of the tool past the policy."""
        return not self._policies.explain(tool).always_denied

    async def _start(self, strict: bool) -> None:
        self._all = [Upstream(each, self._clients) for each in self.servers]
        # All at once, since a client gives the gateway only as long to start as it would give one server.
        attempts = {each: asyncio.create_task(_attempt(each)) for each in self._all}
        try:
            for attempt in asyncio.as_completed(attempts.values()):
                if not (await attempt or strict):
                    break
            await asyncio.wait(attempts.values(), timeout=STRAGGLER_SECONDS)
            errors = {each: attempt.result() for each, attempt in attempts.items() if attempt.done()}
            running = [each for each, error in errors.items() if not error]
            if not running or (strict and running != self._all):
                raise ConfigError("\n".join(error.message for error in errors.values() if error))
            await self._check(running)
        except BaseException:
            await self.aclose()
            raise
        self.running = running
        self._retries = [
            asyncio.create_task(self._join_later(each, attempt))
            for each, attempt in attempts.items()
            if each not in running
        ]

    async def _join_later(self, upstream: Upstream, attempt: "asyncio.Task[ConfigError | None]") -> None:
        if not attempt.done():
            logger.warning("%s is slow to start. The gateway goes on, and adds it later.", upstream.title)
        error, last, seconds = await attempt, "", RETRY_SECONDS[0]
        while error:
            if (cause := error.message.partition("\n")[0]) != last:
                logger.warning("%s\nThe gateway goes on without it, and will try again.", error.message)
            await asyncio.sleep(seconds)
            error, last, seconds = await _attempt(upstream), cause, min(2 * seconds, RETRY_SECONDS[1])
        async with self._starting:
            running = [each for each in self._all if each is upstream or each in self.running]
            try:
                await self._check(running)
            except ConfigError as misfit:  # it would have kept the gateway from starting
                logger.error("%s", misfit.message)
                self._misfit = misfit
                return
            self.running = running
        logger.warning("%s has started, and the gateway offers it.", upstream.title)
        for event in (ToolsListChanged(), PromptsListChanged(), ResourcesListChanged()):
            await self._clients.announce(event)

    async def _check(self, running: Sequence[Upstream]) -> None:
        """Raise `ConfigError` if two tools have one name, or the policy names a tool that no server can have."""
        check_distinct(tool for each in running for tool in each.tools.values())
        missing = [each for each in self._all if each not in running]
        known = [*_infos(running), *self._unverifiable(missing)]
        if self._problems(known) and self._clients.capabilities != EVERYTHING:
            # A server may keep a tool from this client, for lack of a capability that the tool needs.
            fuller = [Upstream(each.server, Clients()) for each in running]
            try:
                await asyncio.gather(*map(_attempt, fuller))
            finally:
                await asyncio.gather(*(each.close() for each in fuller))
            known += _infos(fuller)
        if problems := self._problems(known):
            raise refusal("gateway", problems)
        if missing and (doubts := self._problems(list(_infos(running)))):
            logger.warning(
                "These names in the policy have no effect yet. Unless a server that has not started has such "
                "a tool, correct them: the gateway would stop serving when it finds that out.\n%s",
                refusal("gateway", doubts).message,
            )

    def _problems(self, tools: list[ToolInfo]) -> dict[str, str]:
        found = verify.problems(self._policies.written, tools, [])
        return {f"policy.{path}": problem for path, problem in found}

    def _unverifiable(self, missing: Sequence[Upstream]) -> Iterator[ToolInfo]:
        """A stand-in for each name in the policy that a server which has not started might have."""
        policy = self._policies.written
        lists = [policy.allow, policy.ask, policy.deny, policy.idempotent, policy.timeouts]
        for pattern in (each for names in (*lists, *(rule.tool for rule in policy.rules)) for each in names):
            server, colon, _ = pattern.partition(":")
            if any(not colon or fnmatchcase(each.server.name, server) for each in missing):
                yield ToolInfo(name=pattern)


async def _attempt(upstream: Upstream) -> ConfigError | None:
    try:
        await upstream.ready()
    except ConfigError as error:
        return error
    return None


def _infos(upstreams: Sequence[Upstream]) -> Iterator[ToolInfo]:
    """All that a policy may name on these servers."""
    for each in upstreams:
        yield from (tool.info for tool in (*each.tools.values(), *each.request_tools.values()))
        yield from (ToolInfo(name=name, server=each.server.name) for name in each.invalid)


def _as_offered(tool: types.Tool, name: str, any_output: bool) -> types.Tool:
    output = tool.output_schema
    if output is not None and not (
        (any_output or output.get("type") == "object") and _is_sound(json.dumps(output))
    ):
        output = None
    # A call that runs as a task of its server would have its effect after its result.
    return tool.model_copy(update={"name": name, "execution": None, "output_schema": output})


@lru_cache(maxsize=4_096)
def _is_sound(text: str) -> bool:
    """Some clients compile every output schema as they list the tools, and one bad schema fails the list."""
    schema = json.loads(text)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError:
        return False
    return True
