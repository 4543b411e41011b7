"""Runners as processes, on each engine: how soon an approved tool starts, and what more runners add."""

import asyncio
import secrets
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import sayso
from bench.workload import Scripted
from soak import runners
from soak.cluster import Cluster
from soak.temporal import Temporal

SLOTS, TOOL_SECONDS, TARGET = 2, 1, 3.5


async def fetch(n: int) -> float:
    """Sleeps for `n` milliseconds, and says when it started."""
    started = time.time()
    await asyncio.sleep(n / 1000)
    return started


def script(messages):
    return int(messages[-1].text) if messages[-1].type == "human" else None


agent = sayso.Agent("fleet", model=Scripted(script=script), tools=[fetch], policy=sayso.Policy(ask=["fetch"]))
app = sayso.Runtime([agent], origin="bench")


def engines():
    """The name of each engine, a PostgreSQL server, and the engine's line in sayso.toml."""
    with Cluster(durable=True) as cluster:
        yield "PostgreSQL alone", cluster, ""
        with Temporal(durable=True) as temporal:
            yield "Temporal's development server", cluster, f'engine = "{temporal.url}"'


@asynccontextmanager
async def fleet(cluster, setting, count):
    """A process that only starts and decides runs, on a new ledger with `count` runners that are up."""
    cluster.execute(f"CREATE DATABASE {(name := f'fleet_{secrets.token_hex(4)}')}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sayso.toml").write_text(f'app = "bench.fleet:app"\n{setting}\n')
        (log := Path(folder, "runners.log")).touch()
        db = cluster.url(name)
        processes = [runners.start(Path(folder), db, "--concurrency", str(SLOTS)) for _ in range(count)]
        try:
            while log.read_text().count('"started"') < count:
                assert all(each.is_alive() for each in processes), log.read_text()
                await asyncio.sleep(0.1)
            async with sayso.Runtime([agent], db=db, origin="bench", advance="none") as api:
                yield api
        finally:
            for process in processes:
                process.kill()
                process.join()


async def paused(api, tool_seconds):
    return await api.wait((await api.start("fleet", str(round(tool_seconds * 1000)))).id)


async def approve(api, run):
    """Returns when the tool started."""
    await api.decide(run.pauses[0].id, sayso.Approve(), by="bench")
    assert (await api.wait(run.id)).status == "done"
    return (await api.calls(run.id))[0].result


async def dispatch(decisions=300):
    """One decision at a time, from the call of `decide` in one process to the tool's first line in another."""
    for engine, cluster, setting in engines():
        async with fleet(cluster, setting, 1) as api:
            delays = []
            for run in [await paused(api, 0) for _ in range(5 + decisions)]:
                decided = time.time()
                delays.append(await approve(api, run) - decided)
        cuts = statistics.quantiles(delays[5:], n=100, method="inclusive")
        print(
            f"{engine}, from a decision to the tool's start: "
            f"p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms, of {decisions}",
            flush=True,
        )


async def scaling(calls_per_slot=20):
    """Runners with few slots, and tools that sleep, so that the cores are not the limit."""
    for engine, cluster, setting in engines():
        rates = {}
        for count in (1, 4):
            async with fleet(cluster, setting, count) as api:
                runs = await asyncio.gather(
                    *(paused(api, TOOL_SECONDS) for _ in range(count * SLOTS * calls_per_slot))
                )
                began = time.time()
                starts = await asyncio.gather(*(approve(api, run) for run in runs))
            rates[count] = len(starts) / (max(starts) + TOOL_SECONDS - began)
        gain = rates[4] / rates[1]
        print(
            f"{engine}, {SLOTS} slots a runner and tools of {TOOL_SECONDS} s: {rates[1]:.1f} approved calls a second "
            f"with 1 runner, {rates[4]:.1f} with 4: {gain:.2f} times "
            f"(target {TARGET}: {'met' if gain >= TARGET else 'MISSED'})",
            flush=True,
        )
