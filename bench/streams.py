"""What events cost those who did not make them: a server with many streams open, and a runner with no part in them."""

import asyncio
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

import sayso
from bench.report import ratio
from bench.scale import serving
from bench.workload import Scripted, Work
from sayso.ledger import Ledger, Tx, tokens
from sayso.runtime import ledger_of
from soak.cluster import Cluster

STREAMS, APPROVALS, ROUNDS = 300, 10, 3
APART_SECONDS = 0.7
"""Between approvals, so that no two share a write to a stream."""
BYSTANDER_STEPS = 1_000

app = sayso.Runtime([sayso.Agent("idle", model=Scripted(script=lambda _: None))], origin="bench")


async def cpu_during(process, work):
    """The process's CPU seconds while `work` is awaited, and how long that took."""
    before, start = sum(process.cpu_times()[:2]), time.perf_counter()
    await work
    return sum(process.cpu_times()[:2]) - before, time.perf_counter() - start


async def streams():
    with tempfile.TemporaryDirectory() as folder, Cluster(durable=True) as cluster:
        for name, db in [("SQLite", str(Path(folder, "ledger.db"))), ("PostgreSQL", cluster.url())]:
            async with Ledger.open(db) as ledger:
                secrets = await ledger.write(
                    lambda tx: [tokens.add(tx, f"reviewer-{n}", ["review"])[1] for n in range(STREAMS)]
                )
            async with serving(Path(folder, "ledger.db"), "--db", db) as (client, server):
                await _approve(client, server, [])  # to warm it up
                idle, seconds = await cpu_during(server, asyncio.sleep(5))
                rounds = [[await _approve(client, server, it) for it in ([], secrets)] for _ in range(ROUNDS)]
            none, many = (
                sum(cpu - took * idle / seconds for cpu, took in side) * 1000 / ROUNDS / APPROVALS
                for side in zip(*rounds, strict=True)
            )
            what = (
                f"server CPU for one approval with {STREAMS} streams ({many:.0f} ms), to none ({none:.0f} ms)"
            )
            ratio(f"{name}: {what}", many, none, 5)


async def _approve(client, server, secrets):
    """Approve some runs through to their end, while each of these reviewers follows all runs."""

    async def follow(reader):
        for _ in runs:
            await reader.readuntil(b'"status":"done"}')

    async def approve_all():
        for run in runs:
            await client.post(f"/api/pauses/{run['pauses'][0]['id']}/decision", json={"type": "approve"})
            await asyncio.sleep(APART_SECONDS)
        await asyncio.gather(*following)
        assert not (await client.get("/api/runs", params={"status": "paused"})).json()["items"]

    body = {"agent": "calculator", "input": "10*5", "interrupt": True}
    runs = [(await client.post("/api/runs?wait=60", json=body)).json() for _ in range(APPROVALS)]
    async with AsyncExitStack() as stack:
        following = []
        for secret in secrets:  # bare sockets, since the clients share the machine with the server
            reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
            stack.callback(writer.close)
            headers = f"Host: localhost\r\nAuthorization: Bearer {secret}"
            writer.write(f"GET /api/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            await reader.readuntil(b"retry:")
            following.append(asyncio.create_task(follow(reader)))
        await asyncio.sleep(1)
        return await cpu_during(server, approve_all())


async def bystander():
    """A runner of one agent, while another process advances a long run of another agent."""
    work = Work(BYSTANDER_STEPS)
    model = Scripted(script=lambda _: work.next_step())
    agent = sayso.Agent(
        "busy", model=model, tools=[work.tool()], policy=sayso.Policy(max_steps=work.steps + 1)
    )
    with tempfile.TemporaryDirectory() as folder, Cluster(durable=True) as cluster:
        (config := Path(folder, "sayso.toml")).write_text('app = "bench.streams:app"\n')
        command = [sys.executable, "-m", "sayso", "runner", "--config", str(config), "--db", cluster.url()]
        process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
        try:
            await process.stderr.readuntil(b'"started"')
            runner = psutil.Process(process.pid)
            async with sayso.Runtime([agent], db=cluster.url(), advance="own") as runtime:
                await asyncio.sleep(5)
                busy, seconds = await cpu_during(runner, runtime.wait((await runtime.start("busy", "go")).id))
                idle, _ = await cpu_during(runner, asyncio.sleep(seconds))
                count = await ledger_of(runtime).read(Tx.last_event)
        finally:
            process.terminate()
            await process.communicate()
    work.check()
    print(
        f"a runner's CPU during {count:,} events of a run that it does not hold: {busy * 1000:.0f} ms, "
        f"and {idle * 1000:.0f} ms in as long with no events (target: the same, within the clock's 10 ms steps)"
    )
