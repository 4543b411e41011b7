"""What `sayso.Gate` adds to an allowed call, how soon it starts, and what callers that wait cost a server."""

import asyncio
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import sayso
from bench.report import ratio
from bench.scale import serving
from sayso.ledger.transaction import new_id
from soak.cluster import Cluster

CALLS = 500
WARM_UP = 50
WAITERS = 1_000
LITERAL = re.compile(r"'(?:[^']|'')*'|(?<![\w.])\d+(?![\w.])")
SETTINGS = '[agents.support]\nexternal = true\npolicy = { ask = ["refund"] }\n'
FIRST_CALL = """
import sayso

def note(text: str): ...

sayso.Gate("support", policy=sayso.Policy(ask=["refund"]), db="ledger.db").run(note, {"text": "a"})
"""


def note(text: str) -> str:
    return text


def medians(count, warm_up, **cases):
    """The median milliseconds of each case. They take turns, so that all meet the same machine."""
    times = {name: [] for name in cases}
    for _ in range(warm_up + count):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(samples[warm_up:]) for name, samples in times.items()}


def its_commits(db, gate):
    """Records the SQL of one call's two writes, and gives a function that makes them again on a copy of `db`.

    The statements go straight to SQLite, with the ledger's settings and with new ids each time.
    """
    statements = []
    connect = sqlite3.connect

    def tracing(*args, **settings):
        connection = connect(*args, **settings)
        connection.set_trace_callback(statements.append)
        return connection

    sqlite3.connect = tracing
    gate.run(note, {"text": "a"})
    statements.clear()
    gate.run(note, {"text": "a"})
    gate.close()
    sqlite3.connect = connect
    script, writing = [], False
    for statement in statements:
        writing = writing or statement == "BEGIN IMMEDIATE"
        script += [statement] if writing else []
        writing = writing and statement != "COMMIT"
    assert script.count("COMMIT") == 2
    copy = sqlite3.connect(db.with_name("copy.db"), isolation_level=None)
    with closing(sqlite3.connect(db)) as original:
        original.backup(copy)
    copy.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
    ids = copy.execute("SELECT id, run, thread FROM sayso_calls ORDER BY seq DESC").fetchone()
    return Replay(copy, script, ids)


class Replay:
    """Values are bound, as the ledger binds them, so that SQLite parses each statement once."""

    def __init__(self, connection, script, ids):
        self.connection, self.ids = connection, ids
        self.script = [(LITERAL.sub("?", each), LITERAL.findall(each)) for each in script]

    def __call__(self):
        fresh = {f"'{id}'": new_id() for id in self.ids}
        for statement, literals in self.script:
            values = [fresh.get(each) or (each[1:-1] if each[0] == "'" else int(each)) for each in literals]
            self.connection.execute(statement, values).fetchall()


async def gate():
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "ledger.db")
        local = sayso.Gate("support", policy=sayso.Policy(ask=["refund"]), db=db)
        commits = its_commits(db, local)
        found = medians(CALLS, WARM_UP, ours=lambda: local.run(note, {"text": "a"}), commits=commits)
        what = f"an allowed call on a ledger ({found['ours']:.2f} ms), to its two commits ({found['commits']:.2f} ms)"
        ratio(what, found["ours"], found["commits"], 2)

        def python(code):
            return lambda: subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)

        found = medians(10, 1, ours=python(FIRST_CALL), theirs=python("import langchain.agents"))
        what = f"a program with one call ({found['ours']:.0f} ms), to importing langchain.agents"
        ratio(what, found["ours"], found["theirs"], 1 / 3)

        Path(folder, "sayso.toml").write_text(SETTINGS)
        async with serving(Path(folder, "served.db")) as (client, _):
            token = client.headers["authorization"].removeprefix("Bearer ")
            with sayso.Gate("support", url=str(client.base_url), token=token) as remote:
                took = medians(CALLS, WARM_UP, ours=lambda: remote.run(note, {"text": "a"}))["ours"]
        print(
            f"an allowed call over loopback: {took:.1f} ms (target 15 ms: {'met' if took <= 15 else 'MISSED'})"
        )


async def waiters():
    """Each waiter is a bare socket, so that no client's own work is counted as the server's."""
    with tempfile.TemporaryDirectory() as folder, Cluster(durable=True) as cluster:
        Path(folder, "sayso.toml").write_text(SETTINGS)
        for name, db in [("SQLite", str(Path(folder, "ledger.db"))), ("PostgreSQL", cluster.url())]:
            async with serving(Path(folder, "ledger.db"), "--db", db) as (client, server):
                await _wait_at_once(name, db, client, server)


async def _wait_at_once(name, db, client, server):
    async def hear(call):
        reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
        headers = f"Host: localhost\r\nAuthorization: {client.headers['authorization']}\r\nConnection: close"
        writer.write(f"GET /api/calls/{call['id']}?wait=120 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        answer = await reader.read()
        heard_at = time.perf_counter()
        writer.close()
        assert json.loads(answer.partition(b"\r\n\r\n")[2])["status"] == "approved"
        return heard_at

    def held():
        files = sum(each.path.endswith("ledger.db") for each in server.open_files())
        return server.num_threads(), files + len(server.net_connections("unix"))

    body = {"agent": "support", "name": "refund", "args": {}}
    calls = [(await client.post("/api/calls", json=body)).json() for _ in range(WAITERS)]
    before = held()
    waiting = [asyncio.create_task(hear(call)) for call in calls]
    await asyncio.sleep(10)
    during, delays = held(), []
    async with sayso.Runtime(
        db=db
    ) as reviewer:  # in another process than the server, which is the slower case
        for call, waiter in zip(calls, waiting, strict=True):
            await reviewer.decide(call["pause"]["id"], sayso.Approve(), by="ops")
            delays.append((time.perf_counter(), waiter))
            await asyncio.sleep(0.02)
        delays = sorted([(await waiter - decided_at) * 1000 for decided_at, waiter in delays])
    verdict = "met" if delays[-1] <= 250 else "MISSED"
    print(
        f"{name}: the server's threads and database connections: {before} idle, {during} with {WAITERS:,} waiting"
    )
    print(
        f"  a decision is heard in {statistics.median(delays):.0f} ms, {delays[-1]:.0f} at most (250 ms: {verdict})"
    )
