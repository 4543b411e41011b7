"""A run's lock on one machine: an OS file lock, which a dead process drops."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sayso.errors import LedgerError


class RunLocks:
    def __init__(self, ledger_file: Path) -> None:
        self._folder = ledger_file.with_name(f"{ledger_file.name}.locks")

    @contextmanager
    def hold(self, run_id: str) -> Iterator[bool]:
        """Says whether the lock was free. It never waits: the holder looks again before it leaves."""
        lock = FileLock(self._folder / run_id, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            pass
        except OSError as error:
            raise LedgerError(f"Cannot lock a run in {self._folder}: {error.strerror}.") from None
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def discard(self, run_id: str) -> None:
        """Only for a run that has ended for good: two processes could hold its lock afterwards."""
        with suppress(OSError):
            (self._folder / run_id).unlink()
