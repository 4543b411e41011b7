"""What one run of the hook leaves for the next in the same session of a client. The record is the ledger's."""

import os
import time

from sayso.hooks import storage
from sayso.hooks.clients import Json

KEPT_SECONDS = 86_400
"""How long the notes of a session stay after its last use."""


class Session:
    """A call is given as its `fingerprint`, a digest of its tool and its arguments."""

    def __init__(self, *identity: object) -> None:
        self._folder = storage.path("sessions", storage.digest(*identity))

    def begin_turn(self, request: str) -> None:
        """Each message of the user starts a turn."""
        storage.write(self._file("request"), {"turn": str(time.time_ns()), "request": request or None})
        _remove_old_sessions()

    def turn(self) -> Json:
        """The `turn` and the `request` to send with a call."""
        return storage.read(self._file("request")) or {"turn": "first"}

    def note_release(self, client_id: object, fingerprint: str, note: Json) -> None:
        """Keep a note until the client says what came of the call. `client_id` is the client's id for it, if any."""
        name = f"released.{storage.digest(client_id)}.{fingerprint}.{time.time_ns()}.{os.getpid()}"
        storage.write(self._file(name), note)

    def is_released(self, fingerprint: str) -> bool:
        return any(fingerprint in name for name in self._names("released."))

    def take_release(self, client_id: object, fingerprint: str) -> Json | None:
        """The latest note on this call. An id is enough to find it, since a client may add to the arguments."""
        same_id = self._names(f"released.{storage.digest(client_id)}.")
        same_call = [name for name in same_id if fingerprint in name]
        for name in reversed(same_call or (same_id if client_id else [])):
            note: Json | None = storage.read(self._file(name))
            if self._remove(name):
                return note
        return None

    def _file(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _names(self, start: str) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return sorted(name for name in names if name.startswith(start))

    def _remove(self, name: str) -> bool:
        """False if another run of the hook was quicker."""
        try:
            os.unlink(self._file(name))
        except FileNotFoundError:
            return False
        return True


def _remove_old_sessions() -> None:
    import shutil

    for folder in list(os.scandir(storage.path("sessions"))):
        if folder.stat().st_mtime < time.time() - KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
