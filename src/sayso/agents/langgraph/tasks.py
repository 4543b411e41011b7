"""The nodes and tools of a user's graph that are under way, and the pauses and refusals that they have met.

LangGraph pauses by raising an `Exception`, which a `try`, a fallback or error middleware would swallow. So what
stops a task is noted on it, and raised when the task ends, whatever its code did in between.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Interrupt

from sayso.agents.langgraph.resuming import LeftOff
from sayso.agents.langgraph.saver import outside_a_runtime
from sayso.records import CallKind

TASK = "langgraph_checkpoint_ns"
"""Where LangGraph puts a task's namespace in the metadata of everything that the task runs."""


class Halt(BaseException):
    """Leaves a task that has been stopped. LangChain would log an `Exception` from a callback as a fault."""


@dataclass(eq=False)
class GraphTask:
    """One run of the whole graph, of a node or of a tool."""

    kind: Literal["graph", "node"] | CallKind
    namespace: str
    """Tells it from every other task, and is the same when it is entered again."""
    left_off: LeftOff
    parent: "GraphTask | None" = None
    node: Any = None
    """For a node: the runnable that it was added as."""
    given: list[Any] = field(default_factory=list)
    """For a node: its input, and then each reply that it has got from a model."""
    direct_calls: Counter[str] = field(default_factory=Counter)
    """How often it has made each call by invoking the tool itself."""
    entry: tuple[str, str, str] | None = None
    """For a node or an `@task` function: its graph's namespace, and LangGraph's id and path for the task."""
    handed_off: bool = False
    """Whether a subgraph of it has ended with a `Command` to its parent."""
    has_calls: bool = False
    """Whether it, or a task inside it, has come to the gate."""
    ended: bool = False
    _pauses: dict[str, Interrupt[Any]] | None = None
    _refusal: Exception | None = None
    _failures: list[BaseException] = field(default_factory=list)
    _work: dict[asyncio.Future[None], asyncio.Task[Any]] = field(default_factory=dict)

    @property
    def stopped(self) -> bool:
        return self._pauses is not None or self._refusal is not None

    def lineage(self) -> Iterator["GraphTask"]:
        """This task, and each one around it."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def stop(self, cause: Exception) -> None:
        """Note a pause, or an error of sayso's, as the way in which this task has to end."""
        if isinstance(cause, GraphInterrupt):
            self._pauses = (self._pauses or {}) | {each.id: each for each in cause.args[0]}
        else:
            self._refusal = self._refusal or cause

    @contextmanager
    def stopping(self, *, halt: bool = False) -> Iterator[None]:
        """Whatever the block raises stops this task. A callback has to `halt`."""
        try:
            yield
        except Exception as cause:
            self.stop(cause)
            if halt:
                raise Halt from cause
            raise

    @contextmanager
    def current(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run the task's code in this block, and call `finish` afterwards."""
        try:
            with self.current():
                yield
        except GraphInterrupt as pause:
            self.stop(pause)
        except (Exception, Halt, BaseExceptionGroup) as error:
            # A node that failed inside this one fails it too, even beside one that paused.
            if not self.stopped or (error in self._failures and not self._refusal):
                if self.parent and isinstance(error, ParentCommand):
                    self.parent.handed_off = True
                elif self.parent:
                    self.parent._failures.append(error)
                raise

    def begin_work(self) -> Callable[[], None]:
        """Note work that the current asyncio task begins for this one. Returns what to call at its end."""
        done = asyncio.get_running_loop().create_future()
        if worker := asyncio.current_task():
            self._work[done] = worker

        def end() -> None:
            self._work.pop(done, None)
            done.set_result(None)

        return end

    async def finish(self) -> None:
        """Raise what stopped the task. For a node, that stops the task around it too."""
        # `asyncio.gather` raises at the first pause. This lets its other branches get as far as they can.
        while self.stopped and self._work:
            await asyncio.wait(self._work.popitem(), return_when=asyncio.FIRST_COMPLETED)
        self.ended = True
        if not self.stopped and (problem := self.left_off.passed_over(self.namespace)):
            self.stop(problem)
        if self.stopped:
            cause = self._refusal or GraphInterrupt(list((self._pauses or {}).values()))
            if self.parent and self.kind == "node":
                self.parent.stop(cause)
            raise cause

    def check_open(self) -> None:
        """Stop a branch that its node left running when it paused. It goes on when the node is entered again."""
        if self.ended and self.stopped:
            raise GraphInterrupt


_CURRENT: ContextVar[GraphTask | None] = ContextVar("sayso_task", default=None)

maybe_current_task = _CURRENT.get


def current_task() -> GraphTask:
    if (task := _CURRENT.get()) is None:
        raise outside_a_runtime()
    return task
