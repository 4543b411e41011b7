"""A filtered page of History and `/metrics`, with a million calls on record and with a thousand."""

import os
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx2
from sqlalchemy import BigInteger, Text, case, cast, literal, select, true

import sayso
from bench.report import ratio
from sayso import examples
from sayso.ledger import Ledger, pauses, tables, tokens, waits
from sayso.ledger.search import index
from sayso.runtime import ledger_of
from soak.cluster import Cluster

CALLS = int(os.environ.get("BENCH_CALLS", "1000000"))
FIRST_DAY, YEAR = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=365)
READERS = {"auditor": (["auditor"], []), "customer-0": (["start"], []), "ann": (["review"], ["finance"])}

# A common value fills a page in both ledgers. A rare one is in five of the oldest runs of each.
PAGES = [
    ("no filter", "auditor", "", 50),
    ("a common status", "auditor", "status=failed", 50),
    ("a common agent", "auditor", "agent=billing", 50),
    ("a rare agent", "auditor", "agent=retired", 5),
    ("a common tool", "auditor", "tool=refund", 50),
    ("a rare tool", "auditor", "tool=close_account", 5),
    ("a common decision", "auditor", "decision=edit", 50),
    ("a rare decision", "auditor", "decision=reject", 5),
    ("a common decider", "auditor", "decided_by=ann", 50),
    ("a rare decider", "auditor", "decided_by=carol", 5),
    ("a common word", "auditor", "search=urgent", 50),
    ("a rare word", "auditor", "search=chargeback", 5),
    ("an order's number", "auditor", "search=order A-77", 1),
    ("a word that is nowhere", "auditor", "search=zebra", 0),
    ("two common words that never meet", "auditor", "search=urgent routine", 0),
    ("a common agent and tool that never meet", "auditor", "agent=support&tool=refund", 0),
    ("a common status and decision that never meet", "auditor", "status=failed&decision=edit", 0),
    ("two months, long ago", "auditor", "since=2025-02-01&until=2025-03-31", 50),
    ("days with no run", "auditor", "until=2024-12-31", 0),
    ("a rare word and recent days", "auditor", "search=chargeback&since=2025-07-01", 0),
    (
        "every filter at once",
        "auditor",
        "agent=billing&status=done&tool=refund&decision=edit&decided_by=bob&search=urgent order"
        "&since=2025-01-02&until=2025-12-01",
        50,
    ),
    ("a customer's common word", "customer-0", "search=order", 50),
    ("a reviewer's common tool", "ann", "tool=refund", 50),
    ("a common agent that a reviewer may not see", "ann", "agent=support", 0),
]


def fill(tx, calls):
    """Copies the rows of the ledger's one real run, with other names, texts and times. Each run gets two calls."""
    runs = calls // 2
    numbers = select(cast(literal(1), BigInteger).label("n")).cte(recursive=True, nesting=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < runs))
    n = numbers.c.n
    billing, paused, rare = n % 2 == 0, n % 4 == 0, (n % 4 == 0) & (n <= 20)
    at = n * (YEAR // timedelta(microseconds=1) // runs) + tables.microseconds(FIRST_DAY)
    order, customer = "A-" + cast(n, Text), "customer-" + cast(n % 5, Text)

    def id(letter):
        return letter + cast(n + 10**18, Text)

    def either(*choices, otherwise):
        return cast(case(*choices, else_=otherwise), Text)

    def copy(table, where=None, **values):
        first = select(table).order_by(table.c.seq).limit(1).subquery()
        values = {each.name: each for each in first.c if each.name != "seq"} | values
        rows = select(*(literal(each) if isinstance(each, str) else each for each in values.values()))
        rows = rows.select_from(numbers.join(first, true())).where(true() if where is None else where)
        tx.execute(table.insert().from_select(list(values), rows))

    agent = either((rare, "retired"), (billing, "billing"), otherwise="support")
    mood = either((rare, "Chargeback"), (billing, "Urgent"), otherwise="Routine")
    shared = {"agent": agent, "started_by": customer, "created_at": at}
    copy(tables.threads, id=id("a"), last_run=id("b"), **shared)
    status = either((n % 8 == 1, "failed"), otherwise="done")
    request = '"' + mood + ": please look at order " + order + '"'
    copy(tables.runs, id=id("b"), thread=id("a"), status=status, input=request, request=request, **shared)

    within = {"run": id("b"), "thread": id("a")}
    args = '{"order":"' + order + '","amount":' + cast(n % 1000, Text) + "}"
    for letter, tool in (
        ("c", literal("find_order")),
        ("d", either((rare, "close_account"), (billing, "refund"), otherwise="reply")),
    ):
        action = '{"name":"' + tool + '","args":' + args + "}"
        named = {"name": '"' + tool + '"', "args": args, "proposed": action}
        copy(tables.calls, id=id(letter), key=letter, created_at=at, **named, **within)
    asked = {"call": id("d"), "shown": action, "groups": pauses.listing(["finance"]), "owner": customer}
    copy(tables.pauses, paused, id=id("e"), created_at=at, closed_at=at + n % 600 * 10**6, **asked, **within)
    decision = either((rare, "reject"), (n % 8 == 0, "approve"), otherwise="edit")
    decider = either((rare, "carol"), (n % 8 == 0, "ann"), otherwise="bob")
    copy(tables.decisions, paused, pause=id("e"), type=decision, by=decider, at=at)

    # One event for each row, in the order of the runs.
    kinds = (
        select(literal("b").label("letter"), literal("run").label("type"))
        .union_all(
            *(
                select(literal(letter), literal(type))
                for letter, type in zip("cde", ("call", "call", "pause"), strict=True)
            )
        )
        .subquery()
    )
    status = either((kinds.c.type == "pause", "decided"), otherwise="done")
    events = select(id("b"), id("a"), kinds.c.type, kinds.c.letter + cast(n + 10**18, Text), status, at)
    events = events.select_from(numbers.join(kinds, paused | (kinds.c.type != "pause"))).order_by(n)
    tx.execute(
        tables.events.insert().from_select(["run", "thread", "type", "subject", "status", "at"], events)
    )
    if tx.database.file is None:  # as the server would have done by itself over a year
        tx.connection.exec_driver_sql("ANALYZE")


async def clients(stack, db, calls):
    """A client for each reader, and for Prometheus, of a ledger with this many calls."""
    async with sayso.Runtime(examples.agents(), db=db, origin=examples.ORIGIN) as runtime:
        run = await runtime.wait((await runtime.start("calculator", "10*5", interrupt=True)).id)
        await runtime.decide(run.pauses[0].id, sayso.Approve(), by="someone")
        await runtime.wait(run.id)
    async with Ledger.open(db) as ledger:
        await ledger.write(lambda tx: (tx.lock_schema(), fill(tx, calls)))  # that lifts the time limits
        start = time.perf_counter()
        await index.catch_up(ledger)
        await waits.catch_up(ledger)
        print(
            f"indexing {calls:,} calls, as after an upgrade: {time.perf_counter() - start:.1f} s", flush=True
        )

    runtime = await stack.enter_async_context(sayso.Runtime(db=db, advance="none"))
    transport, found = httpx2.ASGITransport(sayso.server.app(runtime)), {}
    for name, rights in {**READERS, "prometheus": (["metrics"], [])}.items():
        _, token = await ledger_of(runtime).write(
            partial(tokens.add, name=name, roles=rights[0], groups=rights[1])
        )
        headers = {"Authorization": f"Bearer {token}"}
        found[name] = httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)
    return found


async def compare(name, small, large):
    print(f"{name}, with {CALLS:,} calls to 1,000:")
    async with AsyncExitStack() as stack:
        sides = [await clients(stack, small, 1_000), await clients(stack, large, CALLS)]
        requests = [(what, reader, f"/api/runs?{query}", count) for what, reader, query, count in PAGES]
        for what, reader, path, count in [*requests, ("/metrics", "prometheus", "/metrics", None)]:
            samples = [], []
            for _ in range(21):
                for side, times in zip(sides, samples, strict=True):
                    start = time.perf_counter()
                    response = (await side[reader].get(path)).raise_for_status()
                    times.append((time.perf_counter() - start) * 1000)
                    assert count is None or len(response.json()["items"]) == count, what
            few, many = map(statistics.median, samples)
            ratio(f"{what} ({many:.1f} ms)", many, few, 3)


async def search():
    with tempfile.TemporaryDirectory() as folder:
        await compare("SQLite", Path(folder, "small.db"), Path(folder, "large.db"))
    with Cluster() as cluster:
        for name in ("small", "large"):
            cluster.execute(f"CREATE DATABASE {name}")
        await compare("PostgreSQL", cluster.url("small"), cluster.url("large"))
