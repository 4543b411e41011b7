"""OS file locks, which a dead process drops. On one machine they say who has a run, and which runners are up."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from sayso.errors import LedgerError


class RunLocks:
    def __init__(self, ledger_file: Path) -> None:
        self._folder = ledger_file.with_name(f"{ledger_file.name}.locks")
        self._held: set[int] = set()
        self._guard = threading.Lock()

    @contextmanager
    def hold(self, name: str, *, wait: bool = False) -> Iterator[bool]:
        """Says whether the lock was free. Nobody waits for a run's: its holder looks again before it leaves."""
        try:
            self._folder.mkdir(exist_ok=True)
            descriptor = os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise LedgerError(f"Cannot lock a run in {self._folder}: {error.strerror}.") from None
        with ExitStack() as stack:
            stack.callback(os.close, descriptor)
            if held := lock_descriptor(descriptor, blocking=wait):
                # Closing alone would leave it locked for as long as a child that a tool has forked lives.
                stack.callback(self._release, descriptor)
                with self._guard:
                    self._held.add(descriptor)
            yield held

    def _release(self, descriptor: int) -> None:
        with self._guard:
            self._held.remove(descriptor)
            unlock_descriptor(descriptor)

    def suspend(self, suspended: bool) -> None:
        """Let go of every lock, or take back those that are still free. Any thread may call this.

        An advance that goes on after its run was taken over can write nothing, since its epoch has passed.
        """
        with self._guard:
            for descriptor in self._held:
                if suspended:
                    unlock_descriptor(descriptor)
                else:
                    lock_descriptor(descriptor, blocking=False)

    @contextmanager
    def present(self, queue: str, runner: str) -> Iterator[None]:
        """Inside the block, `runners` lists this runner."""
        with self.hold(f"{queue}.{runner}", wait=True):
            try:
                yield
            finally:
                self.discard(f"{queue}.{runner}")

    def runners(self, queue: str) -> list[str]:
        """The live runners that serve this queue."""
        live = []
        for file in self._folder.glob(f"{queue}.*"):
            with self.hold(file.name) as is_dead:
                live += [] if is_dead else [file.suffix[1:]]
        return live

    def discard(self, name: str) -> None:
        """Only for a run that has ended for good: two processes could hold its lock afterwards."""
        with suppress(OSError):
            (self._folder / name).unlink()
