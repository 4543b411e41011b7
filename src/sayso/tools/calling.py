"""Calls a user's function so that it does not block the event loop, and nothing that it raises stops it."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from sayso.tools.results import Yielded, is_large, to_json

T = TypeVar("T")

TIME_IS_UP = "The tool has run past its time limit."
"""Cancelling a `call` with this message stops an async function, but still waits for a sync one."""


async def call(function: Callable[[], Any], *, is_async: bool) -> Any:
    """What the function returns, awaited if need be. A generator is run to its end, as that is its work."""
    try:
        value = function() if is_async else await _in_thread(function)
        if inspect.isawaitable(value):
            value = await value
        return await _collect_async(value) if isinstance(value, AsyncIterator) else value
    except SystemExit as error:
        raise RuntimeError(f"It called exit({error.code!r}).") from error
    except (Exception, asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # such as a panic in an extension, or some libraries' timeouts
        raise RuntimeError(f"It raised {type(error).__name__}: {to_json(error)}") from error


async def convert(how: Callable[[Any], T], value: Any) -> T:
    """`how(value)`, for what a tool has returned. A large value takes seconds, so it gets a thread."""
    converted: T = await _in_thread(lambda: how(value)) if is_large(value) else how(value)
    return converted


async def _in_thread(function: Callable[[], Any]) -> Any:
    # Not a pool: a call is on record as running by now, and must not queue behind slow ones.
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            value = function()
            outcome.set_result(_collect(value) if isinstance(value, Iterator) else value)
        except BaseException as error:
            # asyncio would take these for its own signals, and hang or stop.
            if isinstance(error, StopIteration | KeyboardInterrupt | GeneratorExit | asyncio.CancelledError):
                error = RuntimeError(f"It raised {type(error).__name__}.")
            outcome.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[work], name="sayso-tool", daemon=True
    ).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError as cancelled:
        if cancelled.args != (TIME_IS_UP,):
            raise
    return await asyncio.wrap_future(outcome)  # a thread cannot be stopped, so what it does is worth knowing


def _collect(source: Iterator[Any]) -> list[Any]:
    yielded = Yielded()
    for item in source:
        if not yielded.add(item):
            break
    return yielded.items


async def _collect_async(source: AsyncIterator[Any]) -> list[Any]:
    yielded = Yielded()
    async for item in source:
        if not yielded.add(item):
            break
    return yielded.items
