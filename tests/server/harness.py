"""A shop's agent behind a real HTTP server, and clients with tokens of each kind."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

import httpx2
import uvicorn
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

import sayso
from sayso.ledger import tokens
from sayso.runtime import ledger_of
from sayso.testing import ScriptedModel, call

PEOPLE = {
    "admin": (["admin"], []),
    "customer-1": (["start"], []),
    "customer-2": (["start"], []),
    "backend": (["start", "context"], []),
    "ops": (["review"], []),
    "finance-1": (["start", "review"], ["Finance"]),
    "finance-2": (["review"], ["finance"]),
    "caller": (["caller"], []),
    "auditor": (["auditor"], []),
    "prometheus": (["metrics"], []),
}


def obey(messages):
    """Makes the call that the user's message spells out as JSON, and then repeats its result."""
    if messages[-1].type == "tool":
        return f"Result: {messages[-1].text}"
    name, args = json.loads(messages[-1].text) if messages[-1].text.startswith('["') else (None, None)
    return call(name, **args) if name else "Hello there."


class Streaming(ScriptedModel):
    async def _astream(self, messages, *args, **settings):
        reply = (await self._agenerate(messages)).generations[0].message
        for piece in (reply.text[:4], reply.text[4:]):
            yield ChatGenerationChunk(message=AIMessageChunk(piece))
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=reply.tool_calls))


def shop(effects, *rules, **policy):
    """`note` is allowed, `cancel` asks anyone, and a `refund` over 100 asks finance."""

    def note(text: str, context: sayso.Context) -> str:
        """Add a note to the order."""
        effects.add("note", text=text, **context.context)
        return text

    def cancel(order: str) -> str:
        """Cancel an order."""
        effects.add("cancel", order=order)
        return "cancelled"

    def refund(amount: int) -> int:
        """Pay money back."""
        effects.add("refund", amount=amount)
        return amount

    def charge(card: str) -> str:
        """Take a payment, through a provider that does not answer."""
        raise sayso.UnknownOutcome(f"No answer for {card}.")

    large = sayso.Rule(
        tool="refund", when="args.amount > 100", then="ask", reason="Refund over $100", reviewers=["finance"]
    )
    return sayso.Agent(
        "shop",
        model=Streaming(obey),
        tools=[note, cancel, refund, charge],
        policy=sayso.Policy(ask=["cancel"], rules=[large, *rules], **policy),
    )


@asynccontextmanager
async def served(application):
    """The URL of this ASGI application on a free port."""
    server = uvicorn.Server(
        uvicorn.Config(application, log_config=None, ws="none", timeout_graceful_shutdown=1)
    )
    server.capture_signals = nullcontext
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started:
            assert not serving.done(), "the server did not start"
            await asyncio.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


class Client(httpx2.AsyncClient):
    def __init__(self, url, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)

    async def read(self, path, **query):
        response = await self.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def ids(self, path, **query):
        return [item["id"] for item in (await self.read(path, **query))["items"]]

    async def start(self, tool, args, **fields):
        """The run that makes this call, once it has paused or ended."""
        body = {"agent": "shop", "input": json.dumps([tool, args]), **fields}
        response = await self.post("/api/runs?wait=60", json=body)
        assert response.status_code == 201, response.text
        return response.json()

    async def decide(self, run, type="approve", **fields):
        return await self.post(
            f"/api/pauses/{run['pauses'][0]['id']}/decision", json={"type": type, **fields}
        )

    async def settled(self, run):
        return await self.read(f"/api/runs/{run['id']}", wait=60)

    @asynccontextmanager
    async def events(self, headers=None, **query):
        async with self.stream("GET", "/api/events", params=query, headers=headers) as response:
            assert response.status_code == 200
            stream = Stream(response.aiter_lines())
            stream.opening = await stream.frame()
            yield stream


class Stream:
    def __init__(self, lines):
        self._lines = lines

    async def frame(self):
        """The fields of the next frame, or `None` at the end."""
        fields = {}
        async for line in self._lines:
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif "" in fields:  # a heartbeat
                fields = {}
            else:
                return fields
        return None

    async def until(self, run, status):
        """The events up to the one in which this run takes this status."""
        seen = []
        async with asyncio.timeout(60):
            while not seen or [seen[-1].get(key) for key in ("type", "run", "status")] != [
                "run",
                run["id"],
                status,
            ]:
                frame = await self.frame()
                seen.append(event := json.loads(frame["data"]))
                assert (frame["event"], frame.get("id")) == (
                    event["type"],
                    event["seq"] and str(event["seq"]),
                )
        return seen


class Site(dict):
    """A signed-in client for each of `PEOPLE`, and for "nobody"."""

    @classmethod
    @asynccontextmanager
    async def open(cls, runtime, **settings):
        async with AsyncExitStack() as stack:
            site = cls()
            site.runtime = runtime
            site.url = await stack.enter_async_context(served(sayso.server.app(runtime, **settings)))
            site.tokens = await ledger_of(runtime).write(
                lambda tx: {name: tokens.add(tx, name, *rights)[1] for name, rights in PEOPLE.items()}
            )
            for name, token in {**site.tokens, "nobody": None}.items():
                site[name] = await stack.enter_async_context(Client(site.url, token))
            yield site


def refusal(response):
    """The status and the code."""
    error = response.json()["error"]
    assert set(error) == {"code", "message", "fields"}
    return response.status_code, error["code"]


async def eventually(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.02)
