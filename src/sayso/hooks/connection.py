"""The hook's requests to `/api/calls`, on the local server or on a remote one."""

import _socket
import json
import os
import sys
import time

from sayso.hooks import storage
from sayso.hooks.clients import Json
from sayso.hooks.options import HookError, Options

ANSWER_SECONDS = 20
"""How long a server may take over an answer, beyond the time for which it was asked to hold it."""
BODY_SIZE = 16_000_000
"""A server hangs up on a longer request, and its reason would be lost."""

THROTTLED_SECONDS = 45
"""How long a request is sent again while the server asks for a wait. A client gives the hook 60 to report."""

_RETRY_SECONDS = (0, 0.2, 1)


class Refusal(HookError):
    """The server answered with an error."""

    def __init__(self, status: int, message: str, retry_after: int | None = None) -> None:
        super().__init__(f"The server answered {status}: {message}")
        self.status = status
        self.retry_after = retry_after
        """Seconds, if a valid token is past a limit."""


def saved_at(options: Options) -> str:
    """The file with the server's `url` and the hook's `token`."""
    if options.remote:
        return storage.path("remote", options.remote)
    return storage.path("local", storage.digest(options.client, options.config, options.ledger()))


class Connection:
    def __init__(self, options: Options, saved: Json | None = None) -> None:
        self._options = options
        self._saved = saved or storage.read(saved_at(options))
        if options.remote and not self._saved:
            raise HookError("It has no server and token here. Run `sayso hook install` again, with --url.")

    @property
    def url(self) -> str:
        return str(self._saved["url"])

    def request(self, path: str, body: Json | None = None, *, hold: int = 0) -> Json:
        """POST the body, or with none GET. It tries again after a failure that may pass."""
        data = None if body is None else json.dumps(body).encode()
        if data and len(data) > BODY_SIZE:
            raise HookError(f"The call is over the limit of {BODY_SIZE:,} bytes.")
        for delay in _RETRY_SECONDS:
            time.sleep(delay)
            # A call that only waits needs no policy, so a sayso.toml that is being edited does not end the wait.
            if not self._options.remote and (delay or not self._is_current(settings=not hold)):
                self.prepare_local_server()
            try:
                return self._exchange_in_turn(path, data, ANSWER_SECONDS + hold)
            except Refusal as refusal:
                if refusal.retry_after or (refusal.status < 500 and refusal.status not in (401, 429)):
                    raise
                failure: HookError = refusal
            except (OSError, ValueError) as error:
                failure = HookError(f"No sayso server answers at {self.url}: {error}.")
        raise failure

    def prepare_local_server(self, *pause: str) -> None:
        """Have `sayso.hooks.local` find or start the server. Only that process opens the ledger."""
        import subprocess

        command = [sys.executable, "-P", "-m", "sayso.hooks.local", json.dumps(self._options.words()), *pause]
        folder = os.path.dirname(self._options.config)  # the agent's own may be deleted while the server runs
        done = subprocess.run(command, cwd=folder, input="", capture_output=True, errors="replace")
        if done.returncode:
            raise HookError(f"No server could be started. {done.stderr[-2_000:].strip()}")
        self._saved = storage.read(saved_at(self._options))

    def _is_current(self, *, settings: bool) -> bool:
        """Whether the server lives, with the same ledger and, if asked, the same `settings`.

        The port of a server that has died may belong to anybody.
        """
        try:
            os.kill(self._saved["pid"], 0)
            if any(os.stat(file).st_ino != inode for file, inode in self._saved["inodes"].items()):
                return False
            return not settings or os.stat(self._options.config).st_mtime_ns == self._saved["config_modified"]
        except (OSError, TypeError, KeyError):
            return False

    def _exchange_in_turn(self, path: str, data: bytes | None, seconds: float) -> Json:
        """Wait for as long as the server asks, if it refuses because of a limit."""
        give_up_at = time.monotonic() + THROTTLED_SECONDS
        while True:
            try:
                return self._exchange(path, data, seconds)
            except Refusal as refusal:
                if not refusal.retry_after or time.monotonic() + refusal.retry_after > give_up_at:
                    raise
                # Hooks that were refused together would otherwise all come back together.
                time.sleep(refusal.retry_after * (1 + os.urandom(1)[0] / 512))
                # A server that holds no more requests still answers at once.
                path = path.partition("?wait=")[0]

    def _exchange(self, path: str, data: bytes | None, seconds: float) -> Json:
        headers = {"Authorization": f"Bearer {self._saved['token']}", "Content-Type": "application/json"}
        send = _send_remotely if self._options.remote else _send_locally
        status, retry_after, content = send(self.url, path, headers, data, seconds)
        answer: Json = json.loads(content)
        if status >= 300:
            is_limit = answer["error"].get("code") == "too_many" and retry_after.isdecimal()
            raise Refusal(status, answer["error"]["message"], int(retry_after) if is_limit else None)
        return answer


def _send_locally(
    url: str, path: str, headers: dict[str, str], data: bytes | None, seconds: float
) -> tuple[int, str, bytes]:
    """Importing `http.client`, or even `socket`, would slow every call. The peer is always `sayso serve`."""
    address = url.removeprefix("http://")
    host, _, port = address.rpartition(":")
    lines = [
        f"{'GET' if data is None else 'POST'} {path} HTTP/1.0",
        f"Host: {address}",
        f"Content-Length: {len(data or b'')}",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    peer = _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET)
    try:
        peer.settimeout(seconds)
        peer.connect((host.strip("[]"), int(port)))
        peer.sendall("\r\n".join([*lines, "", ""]).encode() + (data or b""))
        head, _, content = b"".join(iter(lambda: peer.recv(65_536), b"")).partition(b"\r\n\r\n")
    finally:
        peer.close()
    _, status, _ = head.split(maxsplit=2)
    retry_after = head.lower().partition(b"\r\nretry-after:")[2].partition(b"\r\n")[0]
    return int(status), retry_after.strip().decode(), content


def _send_remotely(
    url: str, path: str, headers: dict[str, str], data: bytes | None, seconds: float
) -> tuple[int, str, bytes]:
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    request = Request(url + path, data)
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    try:
        with urlopen(request, timeout=seconds) as response:
            return response.status, "", response.read()
    except HTTPError as error:
        if error.headers.get_content_type() != "application/json":  # from a proxy, and not from sayso
            raise
        return error.code, error.headers.get("Retry-After", ""), error.read()
