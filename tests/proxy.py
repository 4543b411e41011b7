"""A TCP proxy in front of PostgreSQL, which counts round trips, and can delay, stall or cut its connections."""

import asyncio
import threading
from concurrent.futures import Future

from psycopg.conninfo import conninfo_to_dict


class Proxy:
    """`with Proxy(url) as proxy` gives `proxy.url`, on 127.0.0.1. It works in a thread of its own.

    `target` and `delay` (the seconds added to each round trip) can be changed while it runs.
    """

    def __init__(self, url, delay=0.0):
        self.target = url
        self.delay = delay
        self.round_trips = 0
        """How often a client has spoken first on a connection, or again after the server had answered."""
        self._clients = set()

    def __enter__(self):
        port = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(port)], daemon=True)
        self._thread.start()
        given = conninfo_to_dict(self.target)
        self.url = (
            f"postgresql://{given['user']}@127.0.0.1:{port.result(30)}/{given['dbname']}?sslmode=disable"
        )
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def stall(self):
        """Forward nothing more on the connections that are open, and close none of them. New ones work."""
        for client in list(self._clients):
            client.stalled = True

    def cut(self):
        """Close the connections that are open. New ones work."""
        for client in list(self._clients):
            self._loop.call_soon_threadsafe(client.hang_up)

    def on_request(self, client, data):
        """Called before a client's bytes are forwarded. A test may replace it, and set `client.stalled`."""

    async def _serve(self, port):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await self._loop.create_server(lambda: _Client(self), "127.0.0.1", 0)
        port.set_result(server.sockets[0].getsockname()[1])
        await self._closing.wait()
        server.close()
        for client in list(self._clients):
            client.hang_up()
        await asyncio.sleep(0)


class _Client(asyncio.Protocol):
    def __init__(self, proxy):
        self.proxy = proxy
        self.stalled = False
        self.deaf = False
        """Its requests get through, but their answers do not."""
        self.answered = True
        self.server = None

    def connection_made(self, transport):
        self.transport = transport
        transport.pause_reading()
        self.proxy._clients.add(self)
        self.connecting = asyncio.create_task(self.connect())

    async def connect(self):
        loop, target = asyncio.get_running_loop(), conninfo_to_dict(self.proxy.target)
        host, port = target["host"], int(target.get("port", 5432))
        try:
            if host.startswith("/"):
                connecting = loop.create_unix_connection(lambda: _Server(self), f"{host}/.s.PGSQL.{port}")
            else:
                connecting = loop.create_connection(lambda: _Server(self), host, port)
            self.server, _ = await connecting
        except OSError:
            self.hang_up()
        else:
            self.transport.resume_reading()

    def data_received(self, data):
        self.proxy.round_trips += self.answered
        self.answered = False
        self.proxy.on_request(self, data)
        if not self.stalled:
            self.server.write(data)

    def connection_lost(self, error):
        if not self.stalled:
            self.hang_up()

    def hang_up(self):
        self.proxy._clients.discard(self)
        self.connecting.cancel()
        self.transport.close()
        if self.server:
            self.server.close()


class _Server(asyncio.Protocol):
    """The whole delay is put on the server's answers."""

    def __init__(self, client):
        self.client = client
        self.held = []

    def data_received(self, data):
        self.hold(data)

    def connection_lost(self, error):
        self.hold(None)

    def hold(self, data):
        self.held.append(data)
        if delay := self.client.proxy.delay:
            asyncio.get_running_loop().call_later(delay, self.pass_on)
        else:
            self.pass_on()

    def pass_on(self):
        client, data = self.client, self.held.pop(0)
        if client.stalled or client.deaf:
            return
        if data is None:
            client.hang_up()
        elif not client.transport.is_closing():
            client.answered = True
            client.transport.write(data)
