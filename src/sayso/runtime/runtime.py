"""`Runtime`: the one async core behind the library, the command line and the server."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args

from sayso import limits
from sayso.errors import ConfigError, Conflict, Invalid, NotFound, SaysoError, quoted, suggest
from sayso.gate import decisions, endings
from sayso.gate.external_agent import ExternalAgent, ExternalTerms, info_of, terms_of
from sayso.gate.loaded import Loadable, LoadedAgent
from sayso.gate.proposals import AgentScope
from sayso.ledger import Ledger, Tx, erasure, runs, secrets, statuses, tables, threads
from sayso.ledger.runs import RunRow
from sayso.ledger.signals import QUIET_SECONDS, EventSignal
from sayso.records import (
    Abort,
    Action,
    AgentInfo,
    Approve,
    Decision,
    DecisionResult,
    Edit,
    Event,
    Pause,
    Reject,
    Reviewer,
    Run,
    Thread,
)
from sayso.runtime import allowances, bulk, defaults, starting, streaming, switches, upkeep
from sayso.runtime.engine import Engine, parse_engine
from sayso.runtime.history import History, whole_pause
from sayso.runtime.obstacles import obstacle
from sayso.runtime.people import People
from sayso.runtime.review_offers import ReviewFunction, ReviewOffers
from sayso.runtime.runner import Reach, Runner, RunnerContext
from sayso.tools.decimals import keep_digits


class Announcer(Protocol):
    def running(self, ledger: Ledger) -> AbstractAsyncContextManager[object]: ...


class Runtime(History):
    """Starts runs, takes decisions and advances runs in the background, inside `async with`.

    `db` is a file, `sqlite:///FILE` or `postgresql://…`. `deps` reaches tools through `Context`, and is never
    stored. `review` is offered each pause before a person. `origin` says where the agents were defined: a run
    is advanced only by a Runtime with an agent of the same name and origin. `advance` says which such runs this
    one takes on: "all", its "own" (those that it starts, decides, resumes or waits for), or "none".
    `people` maps each name for which Slack or an integration may decide to its `groups` and `slack` id.
    `engine` is `temporal://HOST:PORT/NAMESPACE` to have Temporal hand runs to runners, on a PostgreSQL ledger.

    Leaving the block lets running tools finish. Unfinished runs stay in the ledger for the next Runtime.
    """

    def __init__(
        self,
        agents: Sequence[Loadable | ExternalAgent] = (),
        *,
        db: str | Path | None = None,
        deps: Any = None,
        review: ReviewFunction | None = None,
        notify: Announcer | None = None,
        people: Mapping[str, Mapping[str, Any]] | None = None,
        origin: str | None = None,
        advance: Reach = "all",
        concurrency: int = 256,
        engine: str | None = None,
    ) -> None:
        if not isinstance(agents, list | tuple) or not all(map(_is_agent, agents)):
            raise ConfigError("Runtime takes a list of agents, as in Runtime([sayso.Agent(…)]).")
        names = [agent.name for agent in agents]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ConfigError(f"Two agents are named {quoted(twice)}. Rename one.")
        if advance not in ("all", "own", "none") or concurrency < 1:
            raise ConfigError('advance must be "all", "own" or "none", and concurrency at least 1.')
        if engine is not None:
            parse_engine(engine)
        self.db = db
        self.engine = engine
        self.origin = origin or defaults.origin(db)
        self.advance = advance
        self.concurrency = concurrency
        self._specs = list(agents)
        self._external = {each.name: each for each in agents if isinstance(each, ExternalAgent)}
        self._deps = deps
        self._review = review
        self._notify = notify
        self._people = People(people or {})
        self._agents: dict[str, LoadedAgent] = {}

    async def __aenter__(self) -> Self:
        if self._opened:
            raise SaysoError("This Runtime is already open.", code="already_open")
        await upkeep.retry_if_interrupted(self._open)
        return self

    async def _open(self) -> None:
        async with AsyncExitStack() as stack:
            own = [agent for agent in self._specs if not isinstance(agent, ExternalAgent)]
            self._agents = {agent.name: await agent.load(stack) for agent in own}
            self._sensitive = {name: starting.sensitive_in(agent) for name, agent in self._agents.items()}
            ledger = await stack.enter_async_context(Ledger.open(self.db or defaults.ledger()))
            if self._notify:
                await stack.enter_async_context(self._notify.running(ledger))
            self._offers = ReviewOffers(ledger, lambda id, it, by: self.decide(id, it, by=by), self._review)
            self._context = RunnerContext(
                ledger,
                self.origin,
                self._agents,
                self._deps,
                self.advance,
                self.concurrency,
                self._offers.follow,
            )
            self._runner = _runner_for(self._context, self.engine or defaults.engine())
            self._opened = ledger
            stack.callback(setattr, self, "_opened", None)
            await stack.enter_async_context(upkeep.draining_on_sigterm(self._drain))
            stack.push_async_callback(self._drain)
            await self._runner.start()
            await upkeep.expire_overdue(ledger)
            stack.callback(asyncio.create_task(upkeep.keep_deadlines(ledger)).cancel)
            stack.callback(asyncio.create_task(upkeep.keep_summaries(ledger)).cancel)
            self._stack = stack.pop_all()

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.aclose()

    @property
    def agents(self) -> list[AgentInfo]:
        return [*(agent.info for agent in self._agents.values()), *map(info_of, self._external.values())]

    async def start(
        self,
        agent: str,
        input: Any,
        *,
        thread: str | None = None,
        thread_name: str | None = None,
        interrupt: bool | Sequence[str] = False,
        review_plan: bool = False,
        context: Mapping[str, Any] | None = None,
        if_paused: Literal["refuse", "abort"] = "refuse",
        model: str | None = None,
        review: ReviewFunction | None = None,
        by: str | Reviewer | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Record a run and return at once. Nothing that it is started with loosens the agent's policy.

        `thread` continues a thread by its id. `thread_name` starts or continues one under a name of your own
        choosing, which is private to `by` and the agent.
        """
        ledger, loaded = self._ledger, self._agent(agent)
        request = starting.Start(
            agent=agent,
            origin=self.origin,
            input=loaded.accept(keep_digits(input), model),
            thread=thread,
            thread_name=thread_name,
            interrupt=starting.toggle(interrupt, loaded.info),
            review_plan=review_plan,
            context=keep_digits(dict(context)) if isinstance(context, Mapping) else context,
            if_paused=if_paused,
            model=model,
            by=by.name if isinstance(by, Reviewer) else by,
            idempotency_key=idempotency_key,
        )
        record = partial(starting.start, request=request, agent=loaded.info, sensitive=self._sensitive[agent])
        run = await ledger.write(lambda tx: runs.record(tx, record(tx)))
        self._offers.follow(run.id, review)
        self._runner.nudge(run.id)
        return await self._returned(run)

    async def wait(self, run: str, timeout: float | None = None) -> Run:
        """The run once it has paused or ended, or as it is when `timeout` seconds have passed."""

        look = partial(runs.record_if_stopped, id=run)
        # No signal tells of a process that has died. Where no runner looks out for that, the waiter has to.
        idle = streaming.IDLE_SECONDS if self.advance == "own" else QUIET_SECONDS
        with suppress(TimeoutError), self._ledger.signals.watch(run, _is_stop) as stops:
            async with asyncio.timeout(timeout):
                while True:
                    while task := self._runner.task(run) or self._offers.task(run):
                        await asyncio.wait([task], timeout=idle)
                        if not task.done():  # `ReviewOffers` may be following a run that nobody advances
                            await self._take_on(run)
                        elif not task.cancelled():
                            task.result()
                    stops.take_now()
                    now = await self._ledger.patiently(look, look_up=True)
                    if isinstance(now, RunRow):
                        self._carry_on(now)
                        await stops.take(idle)
                    elif not self._offers.task(run):
                        return await self._returned(now)
        return await self.run(run)

    async def stream(self, run: str, *, after: int | None = None) -> AsyncIterator[Event]:
        """The run's events past the `seq` given, with its text as it is written, until it pauses or ends."""
        while True:
            events = streaming.stream(self._ledger, run, after or 0, on_idle=partial(self._take_on, run))
            async with aclosing(events):
                async for event in events:
                    after = event.seq or after
                    yield await self._returned(event)
            if not (task := self._offers.task(run)):
                return
            await asyncio.wait([task], timeout=0.05)

    async def decide(self, pause: str, decision: Decision, *, by: str | Reviewer | None = None) -> Pause:
        """Record a decision, and carry the run on in the background. `by` defaults to the system's user.

        The first decision wins. The same one again from the same person changes nothing; any other raises
        `Conflict`. A refused decision leaves the pause open.
        """
        if not isinstance(decision, get_args(Decision)[0]):
            raise Invalid(f"{quoted(decision)} is not a decision. Give one such as sayso.Approve().")
        decided, run = await decisions.decide(
            self._ledger, pause, decision, defaults.reviewer(by), self._scope, self._deps
        )
        self._carry_on(run)
        return await self._returned(decided)

    async def decide_many(
        self, pauses: Sequence[str], decision: Approve | Reject, *, by: str | Reviewer | None = None
    ) -> list[DecisionResult]:
        """Approve or reject each pause by a decision of its own. One that is refused has an `error`."""
        read = partial(bulk.read_pause, self._ledger)
        return await bulk.decide_each(pauses, decision, read, partial(self.decide, decision=decision, by=by))

    async def preview(self, pause: str, edit: Edit, *, by: str | Reviewer | None = None) -> Action:
        """What would run after this edit, with the tool's defaults and conversions. Nothing is recorded.

        It raises what `decide` would. To run just what it returned, decide with `Edit(…, exact=True)`.
        """
        if not isinstance(edit, Edit):
            raise Invalid(f"{quoted(edit)} is not an edit. Give one such as sayso.Edit(args=…).")
        return await decisions.preview(
            self._ledger, pause, edit, defaults.reviewer(by), self._scope, self._deps
        )

    async def reveal(self, pause: str, *, by: str | Reviewer | None = None) -> Pause:
        """An open pause with no masks, for someone who may decide it. That they have seen it goes on record."""
        await decisions.reveal(self._ledger, pause, defaults.reviewer(by))

        def read(tx: Tx) -> Pause:
            found = whole_pause(tx, pause)
            return found.model_copy(update={"reveals": secrets.reveals(tx, found)})

        return await self._ledger.read(read)

    async def withdraw(self, thread: str, tool: str | None = None, *, command: str | None = None) -> Thread:
        """Withdraw what reviewers allowed in a thread: one pattern of commands, all of one tool's, or everything."""
        await self._ledger.write(lambda tx: allowances.withdraw(tx, thread, tool, command))
        return await self.thread(thread)

    async def switch(
        self, run: str, *, interrupt: bool | Sequence[str] | None = None, review_plan: bool | None = None
    ) -> Run:
        """Change what an unfinished run pauses at, from its next call on. Pauses that are open stay open."""
        await self._ledger.write(
            lambda tx: switches.switch(tx, run, interrupt, review_plan, lambda name: self._agent(name).info)
        )
        return await self.run(run)

    async def abort(self, run: str, *, by: str | Reviewer | None = None, note: str | None = None) -> Run:
        """End a run. Nothing of it starts afterwards. A tool that is running finishes, and is recorded.

        `note` is for the record. A run that was aborted before keeps the name and the note of that abort.
        """
        name, note = defaults.reviewer(by).name, Abort(note=note).note
        limits.check_json(note, "note", limits.NOTE_SIZE)

        def work(tx: Tx) -> RunRow:
            row = runs.lock(tx, run)
            if row.status == "done":
                raise Conflict(f"Run {run} is already done, so there is nothing to abort.", code="ended")
            if row.status != "aborted":
                endings.abort(tx, row, name, note)
            return row

        self._carry_on(await self._ledger.write(work))
        return await self.run(run)

    async def resume(self, run: str) -> Run:
        """Carry a run on after a failure or a crash. No tool is repeated."""
        self._carry_on(await self._ledger.write(partial(starting.resume, run_id=run)))
        return await self.run(run)

    async def forget(self, thread: str, *, by: str | Reviewer | None = None) -> None:
        """Erase a thread's content, aborting what is unfinished. Who decided what kind of thing, and when, stays."""
        name = defaults.reviewer(by).name

        def work(tx: Tx) -> str:
            agent = threads.lock(tx, thread).agent
            for run in runs.page(tx, [tables.runs.c.thread == thread]):
                if run.status in statuses.UNFINISHED:
                    endings.abort(tx, runs.get(tx, run.id), name)
                elif run.status == "failed":
                    endings.cancel_calls(tx, runs.get(tx, run.id))
            erasure.erase(tx, thread, name)
            return agent

        if loaded := self._agents.get(await self._ledger.write(work)):
            await loaded.forget(thread)
        await self._ledger.scrub()

    async def state(self, thread: str) -> Any:
        """The state of the thread's graph."""
        return await self._agent((await self.thread(thread)).agent).state(self._ledger, thread)

    async def owns(self, run: str) -> bool:
        """Whether this Runtime has the run's agent. If not, another process has to carry the run on."""
        return self._owns(await self._ledger.read(partial(runs.get, id=run)))

    async def obstacles(self) -> dict[str, str]:
        """The unfinished runs that could not go on with the agents as they are now, each with the cause."""
        where = [tables.runs.c.status.in_(statuses.UNFINISHED), tables.runs.c.origin == self.origin]
        where.append(~tables.runs.c.external | tables.runs.c.agent.not_in(self._external))
        found = {}
        for run in await self._ledger.read(lambda tx: runs.page(tx, where)):
            if cause := await obstacle(self._ledger, run, self._agents.get(run.agent)):
                found[run.id] = cause
        return found

    def _agent(self, name: str) -> LoadedAgent:
        if isinstance(name, str) and name in self._external:
            raise starting.cannot_run(name)
        if not isinstance(name, str) or name not in self._agents:
            raise NotFound(f"There is no agent named {quoted(name)}.{suggest(str(name), self._agents)}")
        return self._agents[name]

    def _owns(self, run: RunRow) -> bool:
        return run.origin == self.origin and run.agent in self._agents and not run.external

    def _scope(self, run: RunRow, path: list[str]) -> AgentScope | None:
        if run.external and run.origin == self.origin and (agent := self._external.get(run.agent)):
            return AgentScope((agent.name,), (agent.policy,), {})
        return self._agents[run.agent].scope(path) if self._owns(run) else None

    def _carry_on(self, run: RunRow) -> None:
        if self._owns(run):
            self._offers.follow(run.id)
            self._runner.nudge(run.id)

    async def _take_on(self, run: str) -> None:
        """Advance the run here if nobody else does: the process that had it may have died."""
        if not self._runner.task(run):
            self._carry_on(await self._ledger.patiently(partial(runs.get, id=run)))

    async def _drain(self) -> None:
        self._context.stopping.set()
        await asyncio.shield(self._runner.drain())
        await self._context.ledger.late_reports.close()
        await self._offers.close()


def ledger_of(runtime: Runtime) -> Ledger:
    """The open ledger of a Runtime, for sayso's own ways in."""
    return runtime._ledger


def for_display(runtime: Runtime) -> Runtime:
    """Make a Runtime mask every record that it returns. This is for one whose records go to a terminal."""
    runtime._for_display = True
    return runtime


def agents_of(runtime: Runtime) -> list[Loadable | ExternalAgent]:
    """The agents of a Runtime as they were given, which needs no open ledger."""
    return runtime._specs


def notify_of(runtime: Runtime) -> Announcer | None:
    return runtime._notify


def people_of(runtime: Runtime) -> People:
    return runtime._people


def external_agent_of(runtime: Runtime, name: str) -> tuple[ExternalAgent, ExternalTerms] | None:
    agent = runtime._external.get(name)
    return (agent, terms_of(agent, runtime.origin, runtime._deps)) if agent else None


def offer_for_review(runtime: Runtime, run: str) -> None:
    """Offer the pauses of an external call to the Runtime's `review` function, if it has one."""
    runtime._offers.follow(run)


def _is_agent(given: object) -> bool:
    return isinstance(given, ExternalAgent) or hasattr(given, "load")


def _runner_for(context: RunnerContext, engine: str | None) -> Runner:
    # Temporal cannot be asked for one run, so a process that advances only its own takes them from the ledger.
    if engine and context.reach == "all" and context.agents:
        return _temporal_runner(context, parse_engine(engine))
    if file := context.ledger.database.file:
        from sayso.runtime.local import LocalRunner

        return LocalRunner(context, file)
    from sayso.runtime.fleet import FleetRunner

    return FleetRunner(context)


def _temporal_runner(context: RunnerContext, engine: Engine) -> Runner:
    if context.ledger.database.file:
        raise ConfigError(
            f"The Temporal engine needs a PostgreSQL ledger, and {context.ledger.database.name} is a file. "
            "Set SAYSO_DB to postgresql://…, or take out SAYSO_ENGINE and `engine`."
        )
    try:
        from sayso.runtime.temporal.runner import TemporalRunner
    except ImportError as error:
        raise ConfigError(
            f"The Temporal engine needs the temporal extra ({error}). Install sayso with [temporal]."
        ) from None
    return TemporalRunner(context, engine)


def _is_stop(change: EventSignal) -> bool:
    return change.type == "run" and change.status not in statuses.ACTIVE
