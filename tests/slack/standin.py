"""A stand-in for Slack on loopback: the Web API, socket mode, and signed requests, with the documented limits."""

import asyncio
import hashlib
import hmac
import json
import time
from contextlib import asynccontextmanager
from itertools import count
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.server.harness import Client, eventually

BOT_TOKEN, APP_TOKEN, SECRET = "xoxb-for-tests", "xapp-for-tests", "a signing secret for tests"


def walk(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from walk(each)


def text_of(card):
    return "\n".join(each["text"] for each in walk(card["blocks"]) if each.get("type") == "text")


def buttons_of(card):
    return {each["text"]["text"]: each for each in walk(card["blocks"]) if each.get("type") == "button"}


class StandIn:
    def __init__(self):
        self.cards, self.whispers, self.forms, self.sockets = [], [], [], []
        self.socket_path = "link"
        self.failures = []
        """Answers to give in place of the next ones."""
        self.server = None
        """Where clicks go over HTTP. Without it, they go through the socket."""
        self._numbers, self._acks = count(1), asyncio.Queue()

    @classmethod
    @asynccontextmanager
    async def open(cls):
        slack, application = cls(), web.Application()
        application.add_routes([web.post("/api/{method}", slack._api), web.get("/link", slack._socket)])
        async with TestServer(application, host="127.0.0.1") as server:
            slack.url = str(server.make_url("/"))
            yield slack

    async def _api(self, request):
        if self.failures:
            return self.failures.pop(0)
        method = request.match_info["method"]
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        given = (
            await request.json()
            if "json" in request.content_type
            else {**request.query, **await request.post()}
        )
        if request.headers.get("Authorization") != f"Bearer {token}":
            answer = {"error": "invalid_auth"}
        elif any(
            not 0 < len(each["text"]) <= 3000 for each in walk(given) if isinstance(each.get("text"), str)
        ):
            answer = {"error": "invalid_blocks"}
        else:
            answer = getattr(self, method.replace(".", "_"))(given) or {}
        return web.json_response({"ok": "error" not in answer, **answer})

    def apps_connections_open(self, given):
        return {"url": self.url.replace("http", "ws") + f"{self.socket_path}?ticket=private"}

    def auth_test(self, given):
        return {"team_id": "T0SHOP", "user_id": "U0SAYSO01", "enterprise_id": "E0SHOPS"}

    def chat_postMessage(self, given):
        self.cards.append(given | {"ts": f"1700000000.{next(self._numbers):06}"})
        return {"channel": given["channel"], "ts": self.cards[-1]["ts"]}

    def chat_update(self, given):
        for card in self.cards:
            if (card["channel"], card["ts"]) == (given["channel"], given["ts"]):
                return card.update(given)
        return {"error": "message_not_found"}

    def chat_postEphemeral(self, given):
        self.whispers.append((given["user"], text_of(given)))

    def views_open(self, given):
        self.forms.append(given["view"])

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.sockets.append(socket)
        async for message in socket:
            self._acks.put_nowait(message.json())
        return socket

    def click_on(self, card, label, user):
        return {
            "type": "block_actions",
            "team": {"id": "T0SHOP"},
            "user": {"id": user, "username": "finance-1", "team_id": "T0SHOP"},
            "trigger_id": "1.2.abc",
            "channel": {"id": card["channel"]},
            "container": {"type": "message", "message_ts": card["ts"], "channel_id": card["channel"]},
            "actions": [buttons_of(card)[label] | {"block_id": "b1"}],
        }

    async def click(self, card, label, user):
        return await self.send(self.click_on(card, label, user))

    async def submit(self, reason, user):
        [field] = self.forms[-1]["blocks"]
        values = {
            field["block_id"]: {field["element"]["action_id"]: {"type": "plain_text_input", "value": reason}}
        }
        view = self.forms[-1] | {"id": "V1", "state": {"values": values}}
        return await self.send(
            {"type": "view_submission", "team": {"id": "T0SHOP"}, "user": {"id": user}, "view": view}
        )

    async def send(self, payload):
        """What the app answered with its acknowledgement."""
        if self.server:
            response = await self.post(payload)
            assert response.status_code == 200, response.text
            return response.json() if response.content else None
        await eventually(lambda: self.sockets)
        id = f"envelope-{next(self._numbers)}"
        envelope = {"type": "interactive", "envelope_id": id, "accepts_response_payload": True}
        await self.sockets[-1].send_json(envelope | {"payload": payload})
        ack = await asyncio.wait_for(self._acks.get(), 60)
        assert ack["envelope_id"] == id
        return ack.get("payload")

    async def post(self, payload, secret=SECRET, age=0, body=None, **headers):
        signed, at = urlencode({"payload": json.dumps(payload)}), str(int(time.time()) - age)
        signature = hmac.new(secret.encode(), f"v0:{at}:{signed}".encode(), hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": at,
            "X-Slack-Signature": f"v0={signature}",
        } | headers
        async with Client(self.server) as client:
            return await client.post("/slack/events", content=body or signed, headers=headers)
