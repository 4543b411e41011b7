"""`/healthz` and `/readyz` for a process that serves nothing else."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso.errors import ConfigError, SaysoError
from sayso.runtime.runtime import Runtime, ledger_of

ANSWER_SECONDS = 5


@contextmanager
def probes(runtime: Runtime, host: str, port: int) -> Iterator[None]:
    """Serve both during the block. They ask the event loop, so that they fail when it hangs."""
    loop = asyncio.get_running_loop()

    async def check(path: str) -> HTTPStatus:
        if path == "/readyz":
            await ledger_of(runtime).check_ready()
        return HTTPStatus.OK if path in ("/healthz", "/readyz") else HTTPStatus.NOT_FOUND

    class Handler(BaseHTTPRequestHandler):
        timeout = ANSWER_SECONDS

        def do_GET(self) -> None:
            try:
                status = asyncio.run_coroutine_threadsafe(check(self.path), loop).result(ANSWER_SECONDS)
            except (SaysoError, TimeoutError):
                status = HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="sayso-probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
