"""A full inbox, a long run, a long-lived server, and the time that the command line takes to start."""

import asyncio
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import func, literal, select

import sayso
from bench.report import ratio
from bench.workload import Scripted, Work
from sayso import examples
from sayso.ledger import tables
from sayso.ledger.transaction import Tx
from sayso.runtime import ledger_of

SAYSO = [sys.executable, "-m", "sayso"]
PAUSES = int(os.environ.get("BENCH_PAUSES", "1000000"))
STEPS = int(os.environ.get("BENCH_STEPS", "10000"))
COPIED = [tables.threads, tables.runs, tables.calls, tables.pauses, tables.events]
"""The tables that an inbox page or a decision reads. Messages and checkpoints would only fill the disk."""


async def fill(db, count):
    """A ledger in a file with this many paused runs: one real one, and copies of its rows under new ids."""

    def copy(tx: Tx):
        numbers = select(literal(1).label("n")).cte(recursive=True)
        numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < count - 1))
        ids = {id for table in COPIED if "id" in table.c for id in tx.execute(select(table.c.id)).scalars()}
        for table in COPIED:
            for row in tx.execute(table.select()).mappings().all():
                values = {
                    # Ids that rise with `n` are quick to index, and no slower to find than random ones.
                    name: func.printf("%s%08x", value[:12], numbers.c.n)
                    if isinstance(value, str) and value in ids
                    else literal(value, table.c[name].type)
                    for name, value in row.items()
                    if name != "seq"
                }
                tx.execute(
                    table.insert().from_select(list(values), select(*values.values()).select_from(numbers))
                )

    async with sayso.Runtime(examples.agents(), db=db, origin=examples.ORIGIN) as runtime:
        await runtime.wait((await runtime.start("calculator", "10*5", interrupt=True)).id)
        await ledger_of(runtime).write(copy)


@asynccontextmanager
async def serving(db, *flags):
    """A client of `sayso serve` with the bundled agents, and the server's process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_urlsafe(32)
    command = [*SAYSO, "serve", "--db", str(db), "--port", str(port), *flags]
    server = psutil.Popen(
        command,
        cwd=db.parent,
        env=os.environ | {"SAYSO_TOKEN": token},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(
            base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60
        ) as client:
            async with asyncio.timeout(60):
                while not await answers(client):
                    await asyncio.sleep(0.2)
            yield client, server
    finally:
        server.terminate()
        server.wait()


async def answers(client):
    try:
        return (await client.get("/healthz")).is_success
    except httpx2.TransportError:
        return False


async def timed(request):
    start = time.perf_counter()
    body = (await request).raise_for_status().json()
    return (time.perf_counter() - start) * 1000, body


async def inbox():
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.db"), Path(folder, "large.db")
        await fill(small, 100)
        await fill(large, PAUSES)
        # With no runner, a decision's time is its own and not that of the run it sets off.
        async with serving(small, "--no-runner") as few, serving(large, "--no-runner") as many:
            pages, decisions = ([], []), ([], [])
            for _ in range(50):
                for side, (client, _) in enumerate([few, many]):
                    ms, page = await timed(client.get("/api/pauses", params={"limit": 50}))
                    pages[side].append(ms)
                    route = f"/api/pauses/{page['items'][0]['id']}/decision"
                    decisions[side].append((await timed(client.post(route, json={"type": "approve"})))[0])
        for what, samples in (("an inbox page", pages), ("a decision", decisions)):
            at_100, at_many = map(statistics.median, samples)
            ratio(f"{what} with {PAUSES:,} open pauses ({at_many:.1f} ms), to 100", at_many, at_100, 2)
        large.unlink()

        await fill(idle := Path(folder, "idle.db"), 100)
        await fill(full := Path(folder, "full.db"), 100_000)
        async with serving(idle) as (_, few), serving(full) as (_, many):
            await asyncio.sleep(5)
            at_100, at_100_000 = (server.memory_info().rss / 1e6 for server in (few, many))
        ratio(f"idle memory with 100,000 open pauses ({at_100_000:.0f} MB), to 100", at_100_000, at_100, 1.1)


async def long_run():
    """Approved steps at the end of a long run, taking turns with those of a short one.

    LangChain passes over the whole history for each request, so the time inside its call is left out.
    """
    in_langchain = 0.0

    class Timed(Scripted):
        async def ainvoke(self, *args, **keywords):
            nonlocal in_langchain
            start = time.perf_counter()
            reply = await super().ainvoke(*args, **keywords)
            in_langchain += time.perf_counter() - start
            return reply

    async def steps(db, work):
        """Yields the seconds that sayso took for each step."""
        policy = sayso.Policy(ask=["fetch"], max_steps=work.steps + 1)
        model = Timed(script=lambda _: work.next_step())
        agent = sayso.Agent("bench", model=model, tools=[work.tool()], policy=policy)
        async with sayso.Runtime([agent], db=db) as runtime:
            run = await runtime.wait((await runtime.start("bench", "go")).id)
            while run.status == "paused":
                start = time.perf_counter() - in_langchain
                await runtime.decide(run.pauses[0].id, sayso.Approve(), by="bench")
                run = await runtime.wait(run.id)
                yield time.perf_counter() - in_langchain - start
        work.check()

    with tempfile.TemporaryDirectory() as folder:
        short, long = steps(Path(folder, "short.db"), Work(200)), steps(Path(folder, "long.db"), Work(STEPS))
        for _ in range(STEPS - 200):
            await anext(long)
        pairs = [(await anext(short), await anext(long)) for _ in range(200)]
        for each in (short, long):
            assert await anext(each, None) is None
    at_200, at_many = (statistics.mean(side) * 1000 for side in zip(*pairs, strict=True))
    ratio(f"sayso's own share of a step at {STEPS:,} steps ({at_many:.1f} ms), to 200", at_many, at_200, 1.3)


async def memory():
    async def finish(client, count):
        for _ in range(count):
            _, run = await timed(client.post("/api/runs", json={"agent": "calculator", "input": "10*5"}))
            _, run = await timed(client.get(f"/api/runs/{run['id']}", params={"wait": 30}))
            assert run["status"] == "done", run

    with tempfile.TemporaryDirectory() as folder:
        async with serving(Path(folder, "ledger.db")) as (client, server):
            sizes = []
            for count in (1_000, 9_000):
                await asyncio.gather(*(finish(client, count // 4) for _ in range(4)))
                sizes.append(server.memory_info().rss / 1e6)
    ratio(f"a server's memory after 10,000 runs ({sizes[1]:.0f} MB), to 1,000", sizes[1], sizes[0], 1.1)


async def startup():
    with tempfile.TemporaryDirectory() as folder:
        await fill(db := Path(folder, "ledger.db"), 10)
        commands = [[*SAYSO, "inbox", "--db", str(db)], [sys.executable, "-c", "import langchain.agents"]]
        samples = [], []
        for _ in range(11):
            for command, times in zip(commands, samples, strict=True):
                start = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times.append(time.perf_counter() - start)
    ours, theirs = (statistics.median(times[1:]) for times in samples)
    ratio(f"sayso inbox ({ours:.2f} s), to importing langchain.agents ({theirs:.2f} s)", ours, theirs, 1 / 3)
