"""200 runs at once, with a model that takes a second: how fast decisions turn into running tools."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import sayso
from bench.workload import Scripted
from soak.cluster import Cluster

RUNS, STEPS = 200, 5


async def fetch(n: int) -> float:
    """Says when it started."""
    return time.time()


def script(messages):
    step = sum(message.type == "tool" for message in messages)
    return step if step < STEPS else None


agent = sayso.Agent(
    "load", model=Scripted(script=script, seconds=1), tools=[fetch], policy=sayso.Policy(ask=["fetch"])
)
app = sayso.Runtime([agent], origin="bench")


async def review(runtime):
    """Approves each call of one run at once. Returns the seconds from each `decide` call to its tool's start."""
    run = await runtime.wait((await runtime.start("load", "go")).id)
    decided = []
    while run.status == "paused":
        decided.append(time.time())
        await runtime.decide(run.pauses[0].id, sayso.Approve(), by="bench")
        run = await runtime.wait(run.id)
    assert run.status == "done", run.error
    return [call.result - at for call, at in zip(await runtime.calls(run.id), decided, strict=True)]


async def measure(name, db, advance):
    async with sayso.Runtime([agent], db=db, origin="bench", advance=advance) as runtime:
        await asyncio.gather(*(review(runtime) for _ in range(4)))  # until every runner is up and warm
        start = time.perf_counter()
        delays = [
            each for run in await asyncio.gather(*(review(runtime) for _ in range(RUNS))) for each in run
        ]
        rate = len(delays) / (time.perf_counter() - start)
    assert len(delays) == RUNS * STEPS
    cuts = statistics.quantiles(delays, n=100)
    print(
        f"{name}: {rate:.0f} decisions a second, p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms, no errors",
        flush=True,
    )


async def load():
    with tempfile.TemporaryDirectory() as folder, Cluster(durable=True) as cluster:
        await measure("SQLite, one process", Path(folder, "ledger.db"), "all")
        (config := Path(folder, "sayso.toml")).write_text('app = "bench.load:app"\n')
        for count in (1, 2):
            cluster.execute(f"CREATE DATABASE load_{count}")
            db = cluster.url(f"load_{count}")
            command = [
                sys.executable,
                "-m",
                "sayso",
                "runner",
                "--config",
                config,
                "--db",
                db,
                "--log-level",
                "warning",
                "--concurrency",
                str(RUNS),
            ]
            with ExitStack() as stack:
                for _ in range(count):
                    runner = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
                    stack.callback(runner.terminate)
                await measure(f"PostgreSQL, {count} runner{'s' * (count > 1)}", db, "none")
