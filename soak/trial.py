"""One soak on one engine: runners, a stream of orders, reviewers, and one fault after another."""

import asyncio
import json
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from sqlalchemy import func, select, text

import sayso
from sayso.ledger import tables
from sayso.runtime import ledger_of
from soak import callers, checker, runners, shop, traps
from soak.cluster import Cluster, free_port
from soak.network import Network
from soak.reviewers import Reviewers, persistently
from soak.runners import Prepare
from soak.temporal import Temporal
from soak.traps import ToolFault

FAULTS = (
    "kill after effect",
    "freeze before effect",
    "kill anywhere",
    "restart postgresql",
    "freeze in model",
    "kill before effect",
    "freeze anywhere",
    "freeze in model and abort",
    "kill in model",
    "freeze after effect",
    "drain",
    "deploy",
    "hang before effect",
    "timeout after effect",
    "hang after note",
    "hang after effect",
    "timeout before effect",
    "timeout after note",
    "hang before effect and abort",
    "kill caller after effect",
    "freeze caller before effect",
    "kill server",
    "kill caller before effect",
    "freeze caller after effect",
    "delay connections",
    "cut connections",
    "stall connections",
    "fail over",
)
TEMPORAL_FAULTS = ("restart temporal", "erase temporal")
_SIDE_BY_SIDE_SECONDS = 2
_UNFINISHED = (
    select(func.count().label("runs"))
    .where(text("status IN ('queued', 'running', 'paused') AND NOT external"))
    .select_from(tables.runs)
)


@dataclass(frozen=True)
class Plan:
    approvals: int = 2_000
    """It goes on until so many payments were approved and made, and every fault has struck."""
    seed: int = 1
    runners: int = 3
    callers: bool = True
    """Whether external callers pay orders too: two on the ledger, and two through a server."""
    runs_at_once: int = 16
    payments_at_once: int = 4
    """The most payments that one reply asks for."""
    raced: float = 1
    """The share of the pauses that three reviewers decide at the same moment."""
    faults: Sequence[str] = FAULTS * 2
    freeze_seconds: float = 13
    outage_seconds: float = 5
    tool_seconds: float = 5
    """The policy's time limit for every tool."""
    tools_per_fault: int = 5
    """How many calls in a row hang, or time out, when that fault strikes."""
    limit_seconds: float = 1_800
    prepare: Prepare | None = None
    """Called in each runner before it starts."""


@dataclass(frozen=True)
class Report:
    evidence: checker.Evidence
    findings: list[checker.Finding]
    finished: bool
    """Whether the whole plan was carried out within its limit."""
    conflicts: int
    struck: Counter[str]
    takeovers: dict[str, list[float]]
    """Seconds from an aimed kill or freeze to the next advance of the run that it hit."""
    seconds: float


class Trial:
    def __init__(self, plan: Plan, folder: Path, cluster: Cluster, temporal: Temporal | None = None) -> None:
        """With `temporal`, which has to be durable, the runners use that engine."""
        self._plan = plan
        self._folder = folder
        self._cluster = cluster
        self._temporal = temporal
        self._tally = shop.Tally(folder)
        self._dice = random.Random(plan.seed)
        self._runners: list[BaseProcess] = []
        self._callers: dict[BaseProcess, dict[str, str]] = {}
        self._server: BaseProcess | None = None
        self._runs: list[str] = []
        self._struck: Counter[str] = Counter()
        self._hits: list[tuple[str, str, float]] = []
        self._calm_at = 0.0
        self._db = cluster.url()

    async def run(self) -> Report:
        plan, began = self._plan, time.monotonic()
        engine = f'engine = "{self._temporal.url}"\n' if self._temporal else ""
        (self._folder / "sayso.toml").write_text(f'app = "soak.deployed:app"\n{engine}')
        self._publish(release=0)
        (self._folder / shop.EFFECTS).touch()
        (self._folder / callers.DUE).touch()
        async with AsyncExitStack() as stack:
            self._replicas = stack.enter_context(ExitStack())
            if any(fault.endswith(("connections", "fail over")) for fault in plan.faults):
                self._network = stack.enter_context(Network(self._db))
                self._db = self._network.url
            self._api = sayso.Runtime(shop.agents(), db=self._db, origin="soak", advance="none")
            stack.callback(self._kill_all)
            self._runners = [self._start_runner() for _ in range(plan.runners)]
            await stack.enter_async_context(self._api)
            if plan.callers:
                self._start_callers()
            desks = [await stack.enter_async_context(sayso.Runtime(db=self._db)) for _ in range(3)]
            reviewers = Reviewers(desks, self._tally, plan.seed, plan.raced, self._calm)
            finished = False
            with suppress(TimeoutError):
                async with asyncio.timeout(plan.limit_seconds), asyncio.TaskGroup() as tasks:
                    reviewing = tasks.create_task(reviewers.work())
                    await self._order(tasks.create_task(self._strike(reviewers)))
                    await self._calm()
                    reviewing.cancel()
                    finished = True
            self._kill_all()
            evidence = await checker.Evidence.gather(
                self._api, shop.effects(self._folder), reviewers.receipts
            )
            takeovers = await self._takeovers()
        findings, seconds = checker.check(evidence), time.monotonic() - began
        return Report(evidence, findings, finished, reviewers.conflicts, self._struck, takeovers, seconds)

    # The load

    async def _order(self, striking: asyncio.Task[None]) -> None:
        """Keep runs coming until the plan is met, then wait for the last of them."""

        async def unfinished() -> int:
            count = partial(ledger_of(self._api).read, lambda tx: tx.rows(_UNFINISHED), brief=True)
            return int((await persistently(count))[0]["runs"])

        while not (striking.done() and self._tally.payments() >= self._plan.approvals):
            for _ in range(self._plan.runs_at_once - await unfinished()):
                await self._start_run()
            await asyncio.sleep(0.2)
        while await unfinished():
            await asyncio.sleep(0.2)
        (self._folder / callers.CLOSED).touch()
        while any(process.is_alive() for process in self._callers):
            await asyncio.sleep(0.2)

    async def _start_run(self) -> None:
        number, most = len(self._runs), self._plan.payments_at_once
        dice = random.Random(f"{self._plan.seed} {number}")
        replies = [
            [[f"{number}.{reply}.{each}", dice.randint(1, 1000)] for each in range(dice.randint(1, most))]
            for reply in range(3)
        ]
        agent = dice.choice(shop.AGENTS)
        run = await persistently(
            partial(self._api.start, agent, json.dumps(replies), idempotency_key=str(number))
        )
        self._runs.append(run.id)
        (self._folder / callers.DUE).write_bytes(b"." * len(self._runs))

    # The faults

    async def _strike(self, reviewers: Reviewers) -> None:
        """Spread over the whole soak, by the payments made so far."""
        for number, fault in enumerate(self._plan.faults, 1):
            while self._tally.payments() < self._plan.approvals * number / (len(self._plan.faults) + 1):
                await asyncio.sleep(0.5)
            await asyncio.sleep(self._dice.random())
            if fault == "restart postgresql":
                await self._restart_postgresql(self._plan.outage_seconds)
            elif fault == "fail over":
                await self._fail_over()
            elif fault.endswith("connections"):
                await self._hit_network(fault.partition(" ")[0])
            elif fault.endswith("temporal"):
                await self._restart_temporal(erase=fault.startswith("erase"))
            elif fault == "deploy":
                async with reviewers.holding(self._plan.runs_at_once // 4):
                    await self._deploy(release=self._struck[fault] + 1)
            elif fault.startswith(("hang", "timeout")):
                await self._hit_tools(fault)
            elif "caller" in fault:
                await self._hit_caller(fault)
            elif fault == "kill server":
                self._restart_server()
            else:
                await self._hit_runner(fault)
            self._struck[fault] += 1

    async def _restart_postgresql(self, outage_seconds: float) -> None:
        await asyncio.to_thread(self._cluster.stop)
        await asyncio.sleep(outage_seconds)
        await asyncio.to_thread(self._cluster.start)

    async def _fail_over(self) -> None:
        """PostgreSQL stops for good under load, and a synchronous replica takes its place behind the proxy."""
        primary = self._cluster
        self._cluster = await asyncio.to_thread(self._replicas.enter_context, primary.replica())
        await asyncio.to_thread(primary.wait_for_replica)
        await asyncio.sleep(self._plan.outage_seconds)
        await asyncio.to_thread(primary.stop)
        await asyncio.to_thread(self._cluster.promote)
        self._network.lead_to(self._cluster.url())

    async def _hit_network(self, verb: str) -> None:
        seconds = self._plan.outage_seconds
        if verb == "delay":
            self._network.delay(0.05)
            await asyncio.sleep(seconds)
            self._network.delay(0)
        elif verb == "cut":
            for _ in range(5):
                self._network.cut()
                await asyncio.sleep(self._dice.uniform(0, 2 * seconds / 5))
        else:
            self._network.stall()
            await asyncio.sleep(self._plan.freeze_seconds)

    async def _restart_temporal(self, *, erase: bool) -> None:
        """It stays away for longer than an activity may go without a heartbeat."""
        assert self._temporal
        await asyncio.to_thread(self._temporal.stop)
        if erase:
            self._temporal.erase()
        else:
            await asyncio.sleep(self._plan.freeze_seconds)
        await asyncio.to_thread(self._temporal.start)

    def _publish(self, release: int) -> None:
        """Runners that start from now on have this release."""
        draft = self._folder / "next release"
        draft.write_text(json.dumps({"release": release, "time_limit": self._plan.tool_seconds}))
        draft.replace(self._folder / shop.RELEASE)

    async def _deploy(self, release: int) -> None:
        """Replace one runner after another, so that the old and the new code work side by side for a while."""
        self._publish(release)
        for runner in list(self._runners):
            runner.terminate()
            await self._replace(runner)
            await asyncio.sleep(_SIDE_BY_SIDE_SECONDS)

    async def _hit_tools(self, fault: str) -> None:
        verb, _, place = fault.removesuffix(" and abort").partition(" ")
        for _ in range(self._plan.tools_per_fault):
            _, run = await self._catch(place, ToolFault(verb))
            if fault.endswith("abort"):
                await persistently(partial(self._api.abort, run, by="ops"))

    async def _catch(self, place: str, what: signal.Signals | ToolFault) -> tuple[int, str]:
        """Lay a trap, and return the process and the run that set it off."""
        traps.lay(self._folder, place, what)
        pid, order = await self._sprung()
        return pid, self._runs[int(order.partition(".")[0])]

    async def _sprung(self) -> tuple[int, str]:
        while not (caught := traps.sprung(self._folder)):
            await asyncio.sleep(0.02)
        return caught

    async def _hit_runner(self, fault: str) -> None:
        verb, _, place = fault.removesuffix(" and abort").partition(" ")
        what = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "drain": signal.SIGTERM}[verb]
        if verb == "freeze":
            self._calm_at = float("inf")
        if place in ("", "anywhere"):
            pid = self._dice.choice(self._runners).pid
            assert pid
            os.kill(pid, what)
        else:
            pid, run = await self._catch(place.removeprefix("in "), what)
            if fault.endswith("abort"):
                await persistently(partial(self._api.abort, run, by="ops"))
                # This cuts the line on which the runner would hear of it. Only the fence is left to stop it.
                await self._restart_postgresql(0)
            else:
                self._hits.append((verb, run, time.time()))
        if verb == "freeze":
            await self._thaw(pid)
        else:
            await self._replace(next(each for each in self._runners if each.pid == pid))

    async def _hit_caller(self, fault: str) -> None:
        verb, _, place = fault.partition(" ")
        self._calm_at = float("inf") if verb == "freeze" else self._calm_at
        traps.lay(self._folder, place, signal.SIGSTOP if verb == "freeze" else signal.SIGKILL)
        pid, _ = await self._sprung()
        if verb == "freeze":
            return await self._thaw(pid)
        dead = next(each for each in self._callers if each.pid == pid)
        await asyncio.to_thread(dead.join)
        return self._start_caller(self._callers.pop(dead))

    async def _thaw(self, pid: int) -> None:
        await asyncio.sleep(self._plan.freeze_seconds)
        os.kill(pid, signal.SIGCONT)
        self._calm_at = time.monotonic() + 3

    def _start_callers(self) -> None:
        self._port = free_port()
        self._restart_server()
        through_server = {"url": f"http://127.0.0.1:{self._port}", "token": runners.TOKEN}
        for settings in [{"db": self._db}, through_server] * 2:
            self._start_caller(settings)

    def _start_caller(self, settings: dict[str, str]) -> None:
        claim_seconds = self._plan.freeze_seconds * 0.75  # so that a freeze outlasts a claim
        self._callers[runners.fork(callers.work, self._folder, settings, claim_seconds)] = settings

    def _restart_server(self) -> None:
        if self._server:
            self._server.kill()
            self._server.join()
        self._server = runners.serve(self._folder, self._db, self._port)

    async def _replace(self, runner: BaseProcess) -> None:
        """Start a new runner once this one has exited."""
        await asyncio.to_thread(runner.join)
        self._runners[self._runners.index(runner)] = self._start_runner()

    async def _calm(self) -> None:
        while time.monotonic() < self._calm_at:
            await asyncio.sleep(0.1)

    async def _takeovers(self) -> dict[str, list[float]]:
        found: dict[str, list[float]] = {"kill": [], "freeze": []}
        for verb, run, at in self._hits:
            if (await self._api.run(run)).ended_at:
                events = [each async for each in self._api.stream(run) if each.type == "run"]
                delays = [each.at.timestamp() - at for each in events if each.status == "running"]
                found[verb] += [delay for delay in delays if delay > 0][:1]
        return found

    def _start_runner(self) -> BaseProcess:
        options = "--concurrency", "8", "--log-level", "warning"
        return runners.start(self._folder, self._db, *options, prepare=self._plan.prepare)

    def _kill_all(self) -> None:
        for process in filter(None, [*self._runners, *self._callers, self._server]):
            process.kill()
            process.join()
