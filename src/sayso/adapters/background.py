"""The event loop on which every `Gate` of this process talks to its ledger or server.

It has a thread of its own, so that a claim is renewed whatever the caller's thread or event loop is doing.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from typing import Any, TypeVar, TypeVarTuple

from sayso.tracing.context import only_the_span

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()
_inherited: list[object] = []


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        """Python stops every pool when the main thread ends, though other threads may still be making calls."""
        try:
            return super().run_in_executor(executor, func, *args)
        except RuntimeError as error:
            if "shutdown" not in str(error):  # the pool may have taken the work, which must not be done twice
                raise
        done: Future[T] = Future()

        def work() -> None:
            try:
                done.set_result(func(*args))
            except BaseException as error:
                done.set_exception(error)

        done.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        return asyncio.wrap_future(done, loop=self)


def loop() -> asyncio.AbstractEventLoop:
    """The loop, which is started on first use. A forked process gets another."""
    global _loop
    with _starting:
        if _loop is None:
            _loop = _Loop()
            threading.Thread(target=_loop.run_forever, name="sayso-gate", daemon=True).start()
        return _loop


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    # Without the caller's context, so that no framework takes the gate's work for the caller's.
    return only_the_span().run(asyncio.run_coroutine_threadsafe, work, loop())


def keep_untouched(inherited: object) -> None:
    """Hold on to what a forked process has inherited. Finalizing it would close the parent's connections."""
    _inherited.append(inherited)


def _after_fork() -> None:
    global _loop, _starting
    keep_untouched(_loop)
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
