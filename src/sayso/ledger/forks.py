"""Keeps SQLite connections from crossing a fork.

A child that inherits one believes that it has the parent's file locks, even on connections that it opens later,
and can then lose what it commits. So all are closed before a fork, and each side opens its own afterwards.
"""

import os
import threading
from collections.abc import Callable
from typing import Protocol, TypeVar
from weakref import WeakSet

T = TypeVar("T")


class Connected(Protocol):
    def disconnect(self) -> None: ...


databases: WeakSet[Connected] = WeakSet()

_entry = threading.Lock()
"""Held during a fork, so that no new work begins."""
_idle = threading.Condition()
_at_work = 0


def between_forks(work: Callable[[], T]) -> T:
    """Call `work`, which uses a connection. A fork in another thread waits for it."""
    global _at_work
    with _entry, _idle:
        _at_work += 1
    try:
        return work()
    finally:
        with _idle:
            _at_work -= 1
            _idle.notify_all()


def _before_fork() -> None:
    _entry.acquire()
    with _idle:
        _idle.wait_for(lambda: not _at_work)
    for database in databases:
        database.disconnect()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_entry.release, after_in_child=_entry.release)
