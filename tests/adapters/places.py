"""Where a Gate's calls go, with the reviewers' side of it, for tests that are not themselves async."""

import asyncio
import socket
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, nullcontext

import uvicorn
from anyio.from_thread import start_blocking_portal

import sayso
from sayso.server import Identity

POLICY = sayso.Policy(ask=["refund"], deny=["wipe"])


def identify(request):
    """A token is a name, and then any roles besides `caller`."""
    name, *roles = request.headers["authorization"].removeprefix("Bearer ").split()
    return Identity(name, ["caller", *roles])


def soon(look, seconds=90):
    end = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found


class Place:
    def __init__(self, way, db):
        self.way, self.db = way, db
        self.port = 0
        self.wrap = lambda application: application
        """Stands between the server and its clients."""
        self._stack = ExitStack()
        self._serving = ExitStack()
        self._policy = None

    def __enter__(self):
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.enter_context(self._serving)
        self.start()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def start(self, policy=POLICY, **settings):
        """Start the server, or the reviewers' Runtime, in place of any that is running."""
        self.stop()
        self._policy = policy
        self._serving.enter_context(self._portal.wrap_async_context_manager(self._open(policy, settings)))

    def stop(self):
        self._serving.close()

    def settings(self):
        """The keywords of a Gate, apart from a policy."""
        return {"db": self.db} if self.way == "ledger" else {"url": self.url, "token": "billing context"}

    def gate(self, policy=None):
        if policy:
            self.start(policy)
        own = {"policy": self._policy} if self.way == "ledger" else {}
        return self._stack.enter_context(sayso.Gate("support", **own, **self.settings()))

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, method, *args, **keywords):
        """Call a method of the reviewers' Runtime."""
        return self._portal.call(lambda: getattr(self.runtime, method)(*args, **keywords))

    def next_pause(self):
        return soon(lambda: self.ask("pauses"))[0]

    def decide(self, decision, by="ops"):
        return self.ask("decide", self.next_pause().id, decision, by=by)

    def calls(self):
        return [call for run in reversed(self.ask("runs")) for call in self.ask("calls", run.id)]

    def statuses(self):
        return [call.status for call in self.calls()]

    @asynccontextmanager
    async def _open(self, policy, settings):
        async def authenticate(request):
            return identify(request)

        agents = [sayso.ExternalAgent("support", policy=policy, **settings)] if self.way == "server" else []
        async with AsyncExitStack() as stack:
            self.runtime = await stack.enter_async_context(sayso.Runtime(agents, db=self.db))
            if agents:
                application = sayso.server.app(self.runtime, authenticate=authenticate)
                await stack.enter_async_context(self._served(application))
            yield

    @asynccontextmanager
    async def _served(self, application):
        async def wrapped(scope, receive, send):
            await self.wrap(application)(scope, receive, send)

        config = uvicorn.Config(
            wrapped, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.port = listener.getsockname()[1]
            serving = asyncio.create_task(server.serve([listener]))
            while not server.started:
                await asyncio.sleep(0.01)
            try:
                yield
            finally:
                application.state.sayso.closing.set()
                server.should_exit = server.force_exit = True
                await serving
