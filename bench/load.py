"""200 runs at once, with a model that takes a second: how fast decisions turn into running tools.

Each case runs in new processes, so that the first release can take its turn with the same workload.
"""

import asyncio
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg

import sayso
from bench.report import ratio
from bench.workload import Scripted
from soak.cluster import Cluster
from tests.proxy import Proxy

RUNS, STEPS, ROUNDS = 200, 5, 3
FIRST_RELEASE = "b6e93ca"
DELAY_SECONDS = 0.002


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


async def be_the_reviewers(db, advance, runs):
    """Prints a line when the timed part begins, and the figures when it ends."""
    async with sayso.Runtime([agent], db=db, origin="bench", advance=advance) as runtime:
        await asyncio.gather(*(review(runtime) for _ in range(4)))  # until every runner is up and warm
        print(sayso.__file__, flush=True)
        start = time.perf_counter()
        delays = [it for run in await asyncio.gather(*(review(runtime) for _ in range(runs))) for it in run]
        rate = len(delays) / (time.perf_counter() - start)
        assert len(delays) == runs * STEPS
        cuts = statistics.quantiles(delays, n=100)
        print(json.dumps({"rate": rate, "p50": cuts[49], "p99": cuts[98]}), flush=True)
        await asyncio.to_thread(sys.stdin.read)  # its connections' CPU time has yet to be read


def cpu_milliseconds(*pids):
    """The CPU time that these processes have used so far, with that of their children."""
    parents = [psutil.Process(pid) for pid in pids]
    family = [*parents, *(child for parent in parents for child in parent.children())]
    return 1000 * sum(sum(each.cpu_times()[:4]) for each in family)


def measure(source, db, runners=0, counters=None):
    """One case's figures, with sayso imported from `source`. Each of `counters` is given for each decision."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(*arguments, **pipes):
            env = os.environ | {"PYTHONPATH": os.pathsep.join([str(source), str(Path.cwd())])}
            command = [sys.executable, "-m", *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
            stack.callback(process.terminate)
            return process

        (config := Path(folder, "sayso.toml")).write_text('app = "bench.load:app"\n')
        options = ["--config", config, "--db", db, "--log-level", "warning", "--concurrency", RUNS]
        pids = [start("sayso", "runner", *options, stdout=subprocess.DEVNULL).pid for _ in range(runners)]
        reviewers = start(
            "bench.load",
            db,
            "none" if runners else "all",
            RUNS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        stack.callback(reviewers.stdin.close)
        assert Path(reviewers.stdout.readline().strip()).is_relative_to(source), (
            "the wrong sayso was imported"
        )
        counters = {"ms of sayso's CPU": lambda: cpu_milliseconds(reviewers.pid, *pids), **(counters or {})}
        before = {name: count() for name, count in counters.items()}
        figures = json.loads(reviewers.stdout.readline())
        return figures | {name: (count() - before[name]) / (RUNS * STEPS) for name, count in counters.items()}


def on_postgres(cluster, source, runners, delay=0):
    def logged_kilobytes():
        return float(connection.execute("SELECT pg_current_wal_lsn() - '0/0'").fetchone()[0]) / 1000

    cluster.execute(f"CREATE DATABASE {(name := f'load_{secrets.token_hex(4)}')}")
    counters = {
        "ms of PostgreSQL's CPU": lambda: cpu_milliseconds(cluster.pid),
        "kB of its log": logged_kilobytes,
    }
    with psycopg.connect(cluster.url(), autocommit=True) as connection:
        if not delay:
            return measure(source, cluster.url(name), runners, counters)
        with Proxy(cluster.url(name), delay) as proxy:
            return measure(source, proxy.url, runners, counters | {"round trips": lambda: proxy.round_trips})


def show(name, rounds):
    """Print a case's medians, and return its decisions a second."""
    found = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
    rate, p50, p99 = (found.pop(key) for key in ("rate", "p50", "p99"))
    rates = ", ".join(f"{each['rate']:.0f}" for each in rounds)
    print(
        f"{name}: {rate:.0f} decisions a second ({rates}), p50 {p50 * 1000:.0f} ms, p99 {p99 * 1000:.0f} ms"
    )
    print(
        "  for each decision: " + ", ".join(f"{value:.1f} {what}" for what, value in found.items()),
        flush=True,
    )
    return rate


async def load():
    ours = Path(sayso.__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder, Cluster(durable=True) as cluster:
        archive = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        show("SQLite, one process", [measure(ours, Path(folder, "ledger.db"))])
        cases = {
            "PostgreSQL, 1 runner, the first release": (Path(folder, "src"), 1),
            "PostgreSQL, 1 runner": (ours, 1),
            "PostgreSQL, 1 runner, 2 ms added to each round trip": (ours, 1, DELAY_SECONDS),
        }
        rounds = [{name: on_postgres(cluster, *case) for name, case in cases.items()} for _ in range(ROUNDS)]
        first, near, far = (show(name, [each[name] for each in rounds]) for name in cases)
        show("PostgreSQL, 2 runners", [on_postgres(cluster, ours, 2)])
    ratio("decisions a second, to the first release", near, first, 3, at_least=True)
    ratio("with 2 ms added, to none", far, near, 0.5, at_least=True)


if __name__ == "__main__":
    asyncio.run(be_the_reviewers(sys.argv[1], sys.argv[2], int(sys.argv[3])))
