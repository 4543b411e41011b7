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
        self.answer = b"{}"
        self.documents = {}
        self.fetched = []
        self.posts = []
        self.answering = threading.Event()
        self.answering.set()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self._answer(self.server.status, json.dumps(self.server.documents[self.path]).encode())

    def do_POST(self):
        post = Post(
            dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        )
        self.server.posts.append(post)
        self.server.answering.wait()
        self._answer(post.status, self.server.answer)

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def receiving(tls=None):
    with Receiver() as receiver:
        if tls:
            receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.answering.set()
            receiver.shutdown()
