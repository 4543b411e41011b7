import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Provider(ThreadingHTTPServer):
    """Gives `replies` in order, each as a recording has it, and then those of `service`.

    One that is `None` never comes. One with `forever` goes on sending that text after its response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests, self.headers = [], [], []
        self.service = None
        self.keeps_connections = False
        self.closing = threading.Event()


class Exchange(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.protocol_version = "HTTP/1.1" if self.server.keeps_connections else "HTTP/1.0"

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.headers.append(self.headers)
        replies, request = self.server.replies, self.server.requests[-1]
        if (reply := replies.pop(0) if replies else self.server.service(request, self.headers)) is None:
            self.server.closing.wait()
            return
        body = reply["response"]
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(reply.get("status", 200))
        self.send_header("content-type", reply.get("content_type", "application/json"))
        for name, value in reply.get("headers", {"retry-after": "0"}).items():
            self.send_header(name, value)
        if "forever" not in reply:
            self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        with suppress(ConnectionError):
            while "forever" in reply and not self.server.closing.wait(0.02):
                self.wfile.write(reply["forever"].encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
