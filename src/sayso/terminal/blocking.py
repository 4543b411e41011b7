"""`sayso.run`: one run from start to stop, for scripts and notebooks."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

from sayso.errors import ConfigError, Conflict, Invalid, quoted
from sayso.gate.loaded import Loadable
from sayso.ledger import runs
from sayso.records import Reviewer, Run
from sayso.runtime import Runtime, defaults, for_display, ledger_of
from sayso.runtime.review_offers import ReviewFunction
from sayso.terminal import event_loop
from sayso.terminal.keyboard import Lines, Terminal, at_terminal
from sayso.terminal.printer import plain_console
from sayso.terminal.prompter import Prompter

Read = Callable[[], Awaitable[str]]


def run(
    agent: Loadable,
    input: Any = None,
    *,
    interrupt: bool | Sequence[str] = False,
    review_plan: bool = False,
    review: ReviewFunction | None = None,
    thread: str | None = None,
    context: Mapping[str, Any] | None = None,
    if_paused: Literal["refuse", "abort"] = "refuse",
    model: str | None = None,
    by: str | Reviewer | None = None,
    resume: str | None = None,
    db: str | Path | None = None,
    deps: Any = None,
    origin: str | None = None,
) -> Run:
    """Run an agent, and block until the run has ended or nobody here can decide its pauses.

    Each pause goes to `review` if that is given, and otherwise to the person at the terminal or the notebook.
    A run that comes back `paused` stays in the ledger: `resume=run.id`, in place of `input`, carries it on.
    The other arguments are those of `Runtime` and `Runtime.start`.
    """
    if not hasattr(agent, "load"):
        raise ConfigError(f"sayso.run takes a sayso.Agent(…) first, not {quoted(agent)}.")
    if (input is None) == (resume is None):
        raise Invalid("sayso.run takes either an input, or resume= with the id of a run.")
    runtime = Runtime([agent], db=db, deps=deps, review=review, origin=origin, advance="own")
    person = defaults.reviewer(by)

    async def begin() -> Run:
        if resume is None:
            return await runtime.start(
                agent.name, input, thread=thread, interrupt=interrupt, review_plan=review_plan,
                context=context, if_paused=if_paused, model=model, by=person,
            )  # fmt: skip
        found = await runtime.run(await runtime.find("run", resume))
        if not await runtime.owns(found.id):
            raise Conflict(
                f"Run {found.id} belongs to another agent or script. Resume it with the one that started it.",
                code="other_agent",
            )
        return found if found.status in ("done", "aborted") else await runtime.resume(found.id)

    async def work(read: Read | None = None) -> Run:
        async with runtime:
            started, console = await begin(), plain_console()
            in_notebook = read and "ipykernel" in sys.modules
            if review is not None or not (in_notebook or at_terminal()):
                return await runtime.wait(started.id)
            keyboard = Lines(console, read, echo=False) if read and in_notebook else Terminal(console)
            await Prompter(for_display(runtime), console, keyboard, person).follow(started.id)
            return await ledger_of(runtime).read(partial(runs.record, id=started.id))  # with no masks

    if event_loop.running_loop() is None:
        return event_loop.run(work(), meanwhile=lambda done: None)
    return _beside_this_loop(work)


def _beside_this_loop(work: Callable[[Read], Coroutine[Any, Any, Run]]) -> Run:
    """Another thread does the work. This one reads for it, since a notebook's `input` works only here."""
    requests: SimpleQueue[Future[str] | None] = SimpleQueue()

    async def read() -> str:
        line: Future[str] = Future()
        requests.put(line)
        return await asyncio.wrap_future(line)

    def read_until(done: Future[Run]) -> None:
        done.add_done_callback(lambda _: requests.put(None))
        while line := requests.get():
            try:
                line.set_result(input())
            except (EOFError, KeyboardInterrupt, NotImplementedError):  # the last: a notebook run in batch
                line.set_exception(EOFError())

    return event_loop.run(work(read), meanwhile=read_until)
