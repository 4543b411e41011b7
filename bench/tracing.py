"""What tracing costs a step in a process that has OpenTelemetry's API loaded, but no SDK.

A difference of 2% between two runs is lost in a busy machine's noise. So each call into the tracing code is timed
where it happens, and the median of those times for a step is compared with the median processor time of a step.
"""

import inspect
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from opentelemetry import trace

import sayso
from bench.report import ratio
from bench.workload import Scripted, Work
from sayso.agents.langgraph import tracers
from sayso.ledger import pause_spans

STEPS, THREADS = 100, 5


class Stopwatch:
    """Adds up the time that the rest of sayso spends in the tracing code."""

    def __init__(self):
        self.seconds, self._is_inside = 0.0, False

    def attach(self):
        for name, module in list(sys.modules.items()):
            for key, value in list(vars(module).items()) if name.startswith("sayso.") else ():
                if inspect.isfunction(value) and value.__module__.startswith("sayso.tracing."):
                    setattr(module, key, self._timed(value))
        pause_spans.take_closed = self._timed(pause_spans.take_closed)
        tracers.as_one_chain = self._timed_until_its_work(tracers.as_one_chain)

    def _timed(self, function):
        def timed(*args, **options):
            if self._is_inside:
                return function(*args, **options)
            self._is_inside, began = True, time.perf_counter()
            try:
                return function(*args, **options)
            finally:
                self.seconds += time.perf_counter() - began
                self._is_inside = False

        return timed

    def _timed_until_its_work(self, as_one_chain):
        async def timed(run, agent, task, work):
            async def stop_and_work():
                self.seconds += time.perf_counter() - began
                await work()

            began = time.perf_counter()
            await as_one_chain(run, agent, task, stop_and_work)

        return timed


async def steps_of_a_run(db, stopwatch, ask):
    """For each step, its seconds in the tracing code and its processor time."""
    work, marks = Work(STEPS), []

    def script(_):
        marks.append((stopwatch.seconds, time.process_time()))
        return work.next_step()

    policy = sayso.Policy(ask=ask, max_steps=STEPS + 1)
    agent = sayso.Agent("bench", model=Scripted(script=script), tools=[work.tool()], policy=policy)
    async with sayso.Runtime([agent], db=db) as runtime:
        run = await runtime.wait((await runtime.start("bench", "go")).id)
        while run.status == "paused":
            await runtime.decide(run.pauses[0].id, sayso.Approve(), by="bench")
            run = await runtime.wait(run.id)
    work.check()
    return [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(marks)]


async def tracing():
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider), "an SDK is set up"
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "steps.db")
        await steps_of_a_run(db, stopwatch, ["fetch"])  # loads every module that the stopwatch has to find
        stopwatch.attach()
        for kind, ask in ("step with no pause", []), ("approved step", ["fetch"]):
            steps = [each for _ in range(THREADS) for each in await steps_of_a_run(db, stopwatch, ask)]
            traced, whole = map(statistics.median, zip(*steps, strict=True))
            assert traced > 0, "the stopwatch has found no tracing code"
            print(f"  {traced * 1e6:.0f} µs of {whole * 1000:.2f} ms")
            ratio(f"time in the tracing code, to the processor time per {kind}", traced, whole, 0.02)
