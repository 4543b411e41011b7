"""The one event loop on which every `sayso.run` of a process runs.

An async client, such as a model's, keeps its connections open, and each works only on the loop that opened it. With
a new loop for each run, a client could serve one run only.

While the main thread is in `sayso.run`, it runs the loop itself, so a script keeps its signals and its async tools
stay on its thread. A background thread runs the loop at other times, once some other caller has needed it.
"""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

MOST_THREADS = 1024
"""For the synchronous nodes and review functions of all runs together. Each is started only when it is needed."""


def run(work: Coroutine[Any, Any, T], meanwhile: Callable[["Future[T]"], object]) -> T:
    """Do `work` and return its result. Ctrl-C cancels it and waits for its end, as in `asyncio.run`.

    If another thread runs the loop, this one calls `meanwhile` with the result to come.
    """
    if running_loop() is _shared.loop():
        # An async tool has called sayso.run, and holds up the shared loop until that returns.
        with ThreadPoolExecutor(1, "sayso-run") as thread:
            done = thread.submit(contextvars.copy_context().run, asyncio.run, work)
            meanwhile(done)
        return done.result()
    if threading.current_thread() is threading.main_thread() and running_loop() is None:
        return _shared.run_here(work)
    return _shared.run_elsewhere(work, meanwhile)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class _SharedLoop:
    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.made: asyncio.AbstractEventLoop | None = None
        self._has_background = False
        self._setting_up = threading.Lock()
        self._running = threading.Lock()
        """Held by the thread that runs the loop."""
        self._main_first = threading.Lock()
        """Held by the main thread while it wants the loop, so that the background thread does not take it."""

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._setting_up:
            if self.made is None:
                self.made = self._runner.get_loop()
                self.made.set_default_executor(ThreadPoolExecutor(MOST_THREADS, "sayso-run"))
            return self.made

    def run_here(self, work: Coroutine[Any, Any, T]) -> T:
        loop, task = self.loop(), Future[asyncio.Task[Any]]()
        with self._main_first:
            if self._running.locked():
                loop.call_soon_threadsafe(loop.stop)
            with self._running:
                try:
                    return self._runner.run(_noting_task(work, task), context=contextvars.copy_context())
                finally:
                    self._cancel_the_rest(loop, task)

    def _cancel_the_rest(self, loop: asyncio.AbstractEventLoop, own: "Future[asyncio.Task[Any]]") -> None:
        """End the tasks that are left, as `asyncio.run` does, but not those that may be another caller's."""
        with self._setting_up:
            left = asyncio.all_tasks(loop)
            if self._has_background:
                left &= {own.result()} if own.done() else set()
        for task in left:
            task.cancel()
        if left:
            loop.run_until_complete(asyncio.wait(left))

    def run_elsewhere(self, work: Coroutine[Any, Any, T], meanwhile: Callable[["Future[T]"], object]) -> T:
        loop, task = self.loop(), Future[asyncio.Task[Any]]()
        with self._setting_up:
            if not self._has_background:
                self._has_background = True
                threading.Thread(target=self._run_in_background, name="sayso-loop", daemon=True).start()
        done = asyncio.run_coroutine_threadsafe(_noting_task(work, task), loop)
        try:
            meanwhile(done)
            return done.result()
        finally:
            if not done.done():
                loop.call_soon_threadsafe(task.result().cancel)
                with suppress(Exception):
                    done.result()

    def _run_in_background(self) -> None:
        while True:
            with self._main_first:
                self._running.acquire()
            # A task that raises one of these keeps it as its result, and the other runs go on.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop().run_forever()
            self._running.release()

    def close(self) -> None:
        """`Runner.close` would start a thread, which Python forbids at exit."""
        if self.made and not self._has_background:
            self.made.close()


async def _noting_task(work: Coroutine[Any, Any, T], task: "Future[Any]") -> T:
    task.set_result(asyncio.current_task())
    return await work


_shared = _SharedLoop()
atexit.register(lambda: _shared.close())


def _start_afresh() -> None:
    """A forked child shares the loop's selector with its parent, and closing it would break the parent's loop."""
    global _shared
    if _shared.made:
        vars(_shared.made)["close"] = lambda: None
    _shared = _SharedLoop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
