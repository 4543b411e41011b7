"""A local HTTP server that stands in for a chat service, a webhook's receiver or an identity provider."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    headers: dict
    body: bytes
    status: int


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.status = 200
        self.documents = {}
        self.fetched = []
        self.posts = []
        self.answering = threading.Event()
        self.answering.set()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self._answer(self.server.status, self.server.documents[self.path])

    def do_POST(self):
        post = Post(
            dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        )
        self.server.posts.append(post)
        self.server.answering.wait()
        self._answer(post.status, {})

    def _answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.answering.set()
            receiver.shutdown()
