"""A run's lock on one machine: an OS file lock, which a dead process drops."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from sayso.errors import LedgerError


class RunLocks:
    def __init__(self, ledger_file: Path) -> None:
        self._folder = ledger_file.with_name(f"{ledger_file.name}.locks")

    @contextmanager
    def hold(self, run_id: str) -> Iterator[bool]:
        """Says whether the lock was free. It never waits: the holder looks again before it leaves."""
        try:
            self._folder.mkdir(exist_ok=True)
            descriptor = os.open(self._folder / run_id, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise LedgerError(f"Cannot lock a run in {self._folder}: {error.strerror}.") from None
        with ExitStack() as stack:
            stack.callback(os.close, descriptor)
            if held := lock_descriptor(descriptor, blocking=False):
                # Closing alone would leave it locked for as long as a child that a tool has forked lives.
                stack.callback(unlock_descriptor, descriptor)
            yield held

    def discard(self, run_id: str) -> None:
        """Only for a run that has ended for good: two processes could hold its lock afterwards."""
        with suppress(OSError):
            (self._folder / run_id).unlink()
