"""Turns a click on a card into a decision by the person who clicked. It is the same in socket mode and over HTTP."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.response import BoltResponse
from slack_sdk.signature import SignatureVerifier

from sayso.errors import Forbidden, LedgerError, SaysoError
from sayso.gate import reviews
from sayso.ledger.pauses import Ask
from sayso.records import Approve, Reject, Reviewer
from sayso.runtime import Runtime, people_of
from sayso.slack import cards
from sayso.slack.client import logger, web_client

PING_SECONDS = 10
"""How often the socket is checked, and how long a failed connection waits for its next try."""


class Clicks:
    """A click is acknowledged after its decision is on record. If it comes again, it changes nothing."""

    def __init__(self, runtime: Runtime, bot_token: str, api_url: str) -> None:
        self._runtime, self._people = runtime, people_of(runtime)
        self._client = web_client(bot_token, api_url)
        self._workspace: Mapping[str, Any] | None = None

        async def authorize() -> AuthorizeResult:
            """There is one token, whatever the request says. `_person` checks the workspace."""
            return AuthorizeResult(enterprise_id=None, team_id=None, bot_token=bot_token)

        self._app = AsyncApp(
            name=logger.name,  # Bolt sets the level of the logger that has the name of the app
            logger=logger,
            client=web_client(None, api_url),
            authorize=authorize,
            process_before_response=True,
            request_verification_enabled=False,  # `over_http` does it, before anything is parsed
        )
        self._app.action("approve")(self._on_button)
        self._app.action("reject")(self._on_button)
        self._app.action("open")(self._on_link)
        self._app.view("reject")(self._on_rejection)

    async def over_http(
        self, body: bytes, headers: Mapping[str, str], signing_secret: str
    ) -> BoltResponse | None:
        """The answer to a request, or `None` unless Slack signed it within the last five minutes."""
        if not SignatureVerifier(signing_secret).is_valid_request(body, dict(headers)):
            return None
        return await self._app.async_dispatch(AsyncBoltRequest(body=body.decode(), headers=dict(headers)))

    @asynccontextmanager
    async def over_socket(self, app_token: str) -> AsyncIterator[None]:
        """It connects in the background and keeps trying, so that Slack being down stops no server."""
        handler: Any = AsyncSocketModeHandler(self._app, app_token, ping_interval=PING_SECONDS)
        tasks = [
            asyncio.create_task(each) for each in (handler.connect_async(), _expire_address(handler.client))
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await handler.close_async()

    async def _person(self, body: dict[str, Any]) -> Reviewer:
        """Who clicked. Slack promises only that a member id is unique in its workspace, or its Enterprise Grid."""
        person = self._people.in_slack(body["user"]["id"])
        if self._workspace is None:
            answer = await self._client.auth_test()
            self._workspace = {key: answer.get(key) for key in ("team_id", "enterprise_id")}
        theirs = {
            "team_id": body["user"].get("team_id") or (body.get("team") or {}).get("id"),
            "enterprise_id": (body.get("enterprise") or {}).get("id"),
        }
        if not any(id and id == self._workspace[key] for key, id in theirs.items()):
            raise Forbidden("Only members of the workspace in which sayso is installed may decide.")
        return person

    async def _on_button(self, ack: AsyncAck, body: dict[str, Any], action: dict[str, Any]) -> None:
        await ack()
        try:
            person = await self._person(body)
            pause = await self._runtime.masked(await self._runtime.pause(action["value"]))
            if cards.why_only_the_link(pause):
                raise Forbidden("This cannot be decided in Slack. Open it in sayso.")
            if action["action_id"] == "approve":
                await self._runtime.decide(pause.id, Approve(), by=person)
            elif why := reviews.bar(Ask.of(pause), pause.started_by, person):
                raise Forbidden(why)  # before they have typed a reason
            else:
                await self._client.views_open(trigger_id=body["trigger_id"], view=cards.rejection_form(pause))
        except SaysoError as error:
            await self._client.chat_postEphemeral(
                channel=body["channel"]["id"], user=body["user"]["id"], **cards.refusal(_told(error))
            )

    async def _on_rejection(self, ack: AsyncAck, body: dict[str, Any], view: dict[str, Any]) -> None:
        try:
            person = await self._person(body)
            reason = view["state"]["values"]["reason"]["reason"]["value"]
            await self._runtime.decide(view["private_metadata"], Reject(message=reason), by=person)
            await ack()
        except SaysoError as error:
            await ack(response_action="errors", errors={"reason": _told(error)})

    async def _on_link(self, ack: AsyncAck) -> None:
        """Slack reports a click on a link too, and shows a warning unless it is acknowledged."""
        await ack()


async def _expire_address(client: Any) -> None:
    """A socket's address is temporary, but the SDK retries the same one for ever. Without one, it asks Slack again."""
    while True:
        await asyncio.sleep(PING_SECONDS)
        client.wss_uri = None


def _told(error: SaysoError) -> str:
    """What the person is told. A fault of the ledger names its address, so that goes to the log."""
    if isinstance(error, LedgerError):
        logger.error("%s", error)
        return "sayso could not reach its ledger. Try again."
    return error.message
