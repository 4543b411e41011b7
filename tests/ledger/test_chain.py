"""Every way of altering a ledger is found, and nothing that sayso does itself counts as one."""

import asyncio
import json
import sqlite3
import threading
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import Boolean, Integer, LargeBinary, select, text

import sayso
from sayso import examples
from sayso.ledger import Ledger, chain, copy, coverage, pruning, runs, sealing, tables, threads
from sayso.ledger.verification import verify
from sayso.runtime import ledger_of
from sayso.testing import call
from tests.shop import begin, decide, shop

KEY = Ed25519PrivateKey.generate()
ODD = '"quoted" \\ud800 \u2028 \uffff / 🙂' + "".join(map(chr, range(256)))
SCRIPT = [[call("pay", amount=900), call("send", to=ODD)], "Done."]
NOT_COVERED = {
    "thread": "seq origin last_run usage",
    "run": "seq origin idempotency_key request_digest usage steps epoch cleared again trace",
    "call": "seq on_lapse epoch deadline claims",
    "pause": "seq escalates_at span",
    "decision": "seq",
}


@pytest.fixture
async def runtime(db, effects):
    rule = sayso.Rule("pay", approvals=2, facts=lambda: {"big": 10**40, "small": 1e-7, "whole": 5.0})
    async with sayso.Runtime([shop(effects, SCRIPT, rules=[rule])], db=db) as runtime:
        yield runtime


@pytest.fixture
def ledger(runtime):
    return ledger_of(runtime)


async def finish(runtime, run):
    """The payment is edited to an amount past 2**64, and then approved by a second person."""
    run = await decide(runtime, run.pauses[0], sayso.Edit(args={"amount": 2**70 + 1}, note=ODD), by="ann")
    run = await decide(runtime, run.pauses[0], sayso.Approve(), by="bob")
    assert run.status == "done"
    return run


async def done(runtime):
    return await finish(runtime, await begin(runtime, "secret request"))


class Undo(Exception):
    pass


async def findings(ledger, *changes, against=None):
    """What verifying finds after some changes, each a statement or a function of the transaction. They are undone."""

    def work(tx):
        for change in changes:
            if callable(change):
                change(tx)
            else:
                tx.execute(text(change) if isinstance(change, str) else change)
        raise Undo(verify(tx, against).findings)

    with pytest.raises(Undo) as undone:
        await ledger.write(work)
    return undone.value.args[0]


async def kinds(ledger, *changes, against=None):
    return [each.kind for each in await findings(ledger, *changes, against=against)]


def seal(ledger):
    return sealing.seal(ledger, KEY, "ops")


def rebuild(thread):
    """Give a thread a new chain that matches its rows, as anyone who can write to the database could."""

    def work(tx):
        old = [entry["seq"] for entry in chain.entries(tx, thread)]
        tx.execute(tables.chain.delete().where(tables.chain.c.thread == thread))
        chain._restate(tx, thread, chain.ADOPTED)
        tx.execute(tables.chain.update().where(tables.chain.c.thread == thread).values(seq=old[0]))

    return work


def through_the_chain(table, id, **values):
    """A change that comes with a well-formed entry."""
    return lambda tx: (tx.update(table, id, values), chain.store(tx))


def test_each_column_is_covered_or_left_out_on_purpose():
    for noun, covered in coverage.BY_NOUN.items():
        assert set(covered.table.c.keys()) - covered.columns == set(NOT_COVERED[noun].split())


async def test_a_change_to_any_covered_column_is_found(runtime, ledger):
    run = await done(runtime)
    assert await findings(ledger) == []
    for covered in coverage.BY_TABLE.values():
        table = tables.as_stored(covered.table)
        first = table.c.seq == select(table.c.seq).order_by(table.c.seq).limit(1).scalar_subquery()
        row = await ledger.read(lambda tx: tx.execute(table.select().where(first)).one()._mapping)  # noqa: B023
        for name in covered.columns:
            old, kind = row[name], table.c[name].type
            if isinstance(kind, Boolean | Integer):
                new = not old if isinstance(kind, Boolean) else (old or 0) + 1
            else:
                new = b"x" if isinstance(kind, LargeBinary) else f"{old or ''} "
            found = await findings(ledger, table.update().where(first).values({name: new}))
            assert run.thread in [each.thread for each in found], (covered.noun, name)


async def test_a_finding_names_the_row_and_the_column(runtime, ledger):
    run = await done(runtime)
    pay, _ = await runtime.calls(run.id)
    # As a float, this is the same number.
    (found,) = await findings(
        ledger, f"""UPDATE sayso_calls SET args = '{{"amount"\\:{2**70}}}' WHERE id = '{pay.id}'"""
    )
    assert found.message == f"Call {pay.id} of thread {run.thread} was changed, in: args or digest."

    added, removed = await findings(ledger, """UPDATE sayso_decisions SET "by" = 'eve' WHERE "by" = 'bob'""")
    assert (added.kind, removed.kind) == ("added", "removed")
    assert '"eve"' in added.message and '"bob"' in removed.message

    for stored in ('"\\ud800"', "NaN", "{not json"):
        assert await kinds(ledger, f"UPDATE sayso_runs SET output = '{stored}'") == ["changed"]

    await begin(runtime)
    assert await kinds(ledger, "UPDATE sayso_runs SET status = 'done'") == ["changed"]


async def test_a_row_that_was_added_removed_or_moved_is_found(runtime, ledger):
    await done(runtime)
    await done(runtime)
    for covered in coverage.BY_TABLE.values():
        table = tables.as_stored(covered.table)
        row = dict(await ledger.read(lambda tx: tx.execute(table.select().order_by("seq")).first()._mapping))  # noqa: B023
        own = {name: "f" * 20 for name in ("id", "key") if name in row}
        assert await kinds(ledger, table.insert().values(row | own | {"seq": 1_000})) == ["added"]
        assert await kinds(ledger, table.delete().where(table.c.seq == row["seq"])) == ["removed"]
        if covered.noun not in ("thread", "run"):
            assert await kinds(ledger, table.update().where(table.c.seq == row["seq"]).values(seq=1_000)) == [
                "reordered"
            ]


async def test_an_entry_that_was_changed_added_removed_or_moved_is_found(runtime, ledger):
    await done(runtime)
    last = "(SELECT max(position) FROM sayso_chain)"
    columns = "INSERT INTO sayso_chain (seq, thread, position, digest, body)"
    for change in (
        "UPDATE sayso_chain SET body = replace(body, 'approved', 'rejected')",
        "UPDATE sayso_chain SET body = '[' WHERE position = 2",
        f"UPDATE sayso_chain SET digest = '0' WHERE position = {last}",
        f"{columns} SELECT 1000, thread, position + 1, digest, body FROM sayso_chain WHERE position = {last}",
        "DELETE FROM sayso_chain WHERE position = 1",
        "DELETE FROM sayso_chain WHERE position = 3",
        "UPDATE sayso_chain SET seq = 1000 WHERE position = 2",
    ):
        assert await kinds(ledger, change) == ["broken_chain"], change
    assert "changed" in await kinds(ledger, f"DELETE FROM sayso_chain WHERE position = {last}")
    assert "changed" in await kinds(ledger, "UPDATE sayso_chain SET salt = NULL")
    assert set(await kinds(ledger, "DELETE FROM sayso_chain")) == {"added"}


async def test_only_a_seal_shows_a_rebuilt_chain_or_a_thread_that_went_with_its_chain(runtime, ledger):
    one, other, _ = [await done(runtime) for _ in range(3)]
    sealed = await seal(ledger)

    def removal(thread):
        return [
            f"DELETE FROM sayso_decisions WHERE pause IN (SELECT id FROM sayso_pauses WHERE thread = '{thread}')",
            *(f"DELETE FROM sayso_{name} WHERE thread = '{thread}'" for name in ("pauses", "calls", "runs")),
            f"DELETE FROM sayso_threads WHERE id = '{thread}'",
            f"DELETE FROM sayso_chain WHERE thread = '{thread}'",
        ]

    assert set(await kinds(ledger, *removal(one.thread)[:-1])) == {"removed"}
    rewriting = [f"""UPDATE sayso_runs SET output = '"No."' WHERE id = '{one.id}'""", rebuild(one.thread)]
    for changes, kind, thread in (
        (removal(one.thread), "removed", one.thread),
        (removal(one.thread) + removal(other.thread), "removed", None),
        (rewriting, "rebuilt", one.thread),
    ):
        assert await findings(ledger, *changes) == []
        assert [(each.kind, each.thread) for each in await findings(ledger, *changes, against=sealed)] == [
            (kind, thread)
        ]


async def test_a_rollback_shows_against_a_seal(runtime, ledger):
    run = await begin(runtime)
    covered = [tables.as_stored(each) for each in (*coverage.BY_TABLE, tables.chain)]
    backup = await ledger.read(lambda tx: [tx.execute(each.select()).mappings().all() for each in covered])
    await finish(runtime, run)
    sealed = await seal(ledger)

    def restore(tx, keep_seal=False):
        for table, rows in zip(covered, backup, strict=True):
            spared = [table.c.thread != chain.LEDGER] if keep_seal and "body" in table.c else []
            tx.execute(table.delete().where(*spared))
            tx.insert(table, [dict(row) for row in rows])

    assert await kinds(ledger, restore) == []
    assert await kinds(ledger, restore, against=sealed) == ["rolled_back"]
    assert await kinds(ledger, lambda tx: restore(tx, keep_seal=True), against=sealed) == ["rebuilt"]


async def test_a_sealed_record_cannot_be_altered_by_adding_well_formed_entries(runtime, ledger):
    run, waiting = await done(runtime), await begin(runtime)
    pay, _ = await runtime.calls(run.id)
    decided, *_ = await runtime.pauses(run.id, status="decided")
    sealed = await seal(ledger)

    def vote(tx):
        row = {"pause": decided.id, "type": "approve", "by": "eve", "groups": [], "content": {}}
        tx.insert(tables.decisions, row | {"toggle_only": False, "at": tx.now})

    def false_erasure(tx):
        with chain.erasing(tx, run.thread, "eve"):
            tx.update(tables.calls, pay.id, {"args": {"amount": 1}})

    for change in (
        through_the_chain(tables.calls, pay.id, result="paid 1"),
        through_the_chain(tables.calls, pay.id, status="rejected"),
        through_the_chain(tables.runs, run.id, output="No."),
        through_the_chain(tables.pauses, waiting.pauses[0].id, shown={}, reasons=[], facts={}),
        lambda tx: (vote(tx), chain.store(tx)),
        lambda tx: chain._restate(tx, run.thread, chain.ADOPTED),
        lambda tx: chain.leave_tombstone(tx, chain.LEDGER, "eve", chain.seal_points(tx)),
    ):
        assert await kinds(ledger, change, against=sealed) == ["broken_chain"]
    assert set(await kinds(ledger, false_erasure, against=sealed)) == {"changed"}


async def test_going_on_forgetting_and_pruning_leave_every_earlier_seal_valid(runtime, ledger):
    seals = [await seal(ledger)]
    run, forgotten = await begin(runtime), await begin(runtime)
    seals.append(await seal(ledger))
    await finish(runtime, run)
    seals.append(await seal(ledger))
    await runtime.forget(forgotten.thread)
    await runtime.forget(forgotten.thread)
    seals.append(await seal(ledger))

    async def removals():
        results = [await ledger.read(lambda tx: verify(tx, each)) for each in seals]  # noqa: B023
        assert [each.findings for each in results] == [[]] * len(seals)
        return [sorted((each.kind, each.thread) for each in result.removals) for result in results]

    erased = [("erased", forgotten.thread)]
    assert await removals() == [erased, erased, erased, []]  # also for the seal that is older than the thread

    assert await pruning.prune(ledger, datetime.now(UTC), by="ops") == 2
    seals.append(await seal(ledger))
    pruned = sorted([("pruned", run.thread), ("pruned", forgotten.thread)])
    assert await removals() == [pruned, pruned, pruned, pruned, []]
    (tombstone,) = await ledger.read(lambda tx: list(chain.entries(tx, run.thread)))
    assert (tombstone["kind"], tombstone["by"]) == ("pruned", "ops")
    gone = f"DELETE FROM sayso_chain WHERE thread = '{run.thread}'"
    assert await kinds(ledger, gone, against=seals[2]) == ["removed"]


async def test_forgetting_hides_no_change_to_who_decided_or_what_ran(runtime, ledger):
    run = await done(runtime)
    await ledger.write(lambda tx: tx.execute(text("""UPDATE sayso_decisions SET groups = '["finance"]'""")))
    await runtime.forget(run.thread)
    assert await kinds(ledger) == ["changed"] * 3

    def rename(tx):
        with chain.erasing(tx, run.thread, "eve"):
            tx.execute(text("""UPDATE sayso_calls SET name = '"look"'"""))

    assert await kinds(ledger, rename) == ["changed"] * 5


async def test_an_erased_text_cannot_be_guessed_from_what_stays(runtime, ledger):
    run, other = await begin(runtime, "secret request"), await begin(runtime, "secret request")

    def guess(tx, thread):
        """Whether the right guess at the request can be confirmed, with any salt in the ledger or with none."""
        rows = list(chain.stored_rows(tx, tables.chain))
        bodies = "".join(row["body"] for row in rows if row["thread"] == thread)
        assert "secret request" not in bodies
        stored = dict.fromkeys(["request", "input"], '"secret request"')
        salts = {"", None, *(row["salt"] for row in rows)}
        return any(coverage.RUNS.parts["request"].summary(stored, salt) in bodies for salt in salts)

    assert await ledger.read(lambda tx: guess(tx, run.thread))
    salts = await ledger.read(
        lambda tx: [row["salt"] for row in chain.stored_rows(tx, tables.chain, run.thread)]
    )
    await runtime.forget(run.thread)

    assert not await ledger.read(lambda tx: guess(tx, run.thread))
    assert await ledger.read(lambda tx: guess(tx, other.thread))
    assert await findings(ledger) == []
    if file := ledger.database.file:
        stored = b"".join(
            each.read_bytes()
            for each in file.parent.glob("ledger.db*")
            if "-shm" not in each.name and each.is_file()
        )
        assert not any(salt.encode() in stored for salt in salts)


async def test_a_note_goes_on_the_record_and_outlasts_forgetting(runtime, ledger):
    run = await done(runtime)
    await ledger.write(lambda tx: chain.note(tx, run.thread, "revealed", by="ann"))
    await runtime.forget(run.thread)

    entries = await ledger.read(lambda tx: list(chain.entries(tx, run.thread)))
    assert [each["by"] for each in entries if each["kind"] == "revealed"] == ["ann"]
    assert await findings(ledger) == []
    assert await kinds(ledger, "DELETE FROM sayso_chain WHERE body LIKE '%revealed%'") == ["broken_chain"]


async def test_a_seal_can_be_checked_without_sayso(runtime, ledger):
    await done(runtime)
    sealed = (await seal(ledger)).model_dump()
    heads = {}
    for thread, body in await ledger.read(
        lambda tx: tx.execute(text("SELECT thread, body FROM sayso_chain ORDER BY seq")).all()
    ):
        heads[thread] = sha256((heads.get(thread, thread) + body).encode()).hexdigest()

    lines = "".join(f"{thread} {digest}\n" for thread, digest in sorted(heads.items()))
    assert sha256(lines.encode()).hexdigest() == sealed["summary"]["digest"]
    signature = bytes.fromhex(sealed.pop("signature"))
    KEY.public_key().verify(signature, json.dumps(sealed, sort_keys=True, separators=(",", ":")).encode())


async def test_sealing_and_verifying_hold_while_writers_work(runtime, ledger):
    async def work():
        for _ in range(3):
            await done(runtime)

    writing, seals = asyncio.create_task(work()), []
    while not writing.done() and len(seals) < 8:
        seals.append(await seal(ledger))
    await writing
    for each in seals:
        assert (await ledger.read(lambda tx: verify(tx, each))).findings == []  # noqa: B023


async def test_a_seal_waits_for_an_entry_that_is_numbered_but_not_committed(postgres_db):
    numbered, commit = threading.Event(), threading.Event()

    def slow(tx):
        chain.note(tx, "a" * 20, "slow")
        tx.last_event()  # the entry has reached the server
        numbered.set()
        commit.wait(60)

    async def write():
        async with Ledger.open(postgres_db) as other:
            await other.write(slow)

    async with Ledger.open(postgres_db) as ledger:
        writing = asyncio.create_task(asyncio.to_thread(asyncio.run, write()))
        await asyncio.to_thread(numbered.wait, 60)
        sealing = asyncio.create_task(seal(ledger))
        await asyncio.wait([sealing], timeout=0.3)
        commit.set()
        await writing
        assert await findings(ledger, against=await sealing) == []


async def test_a_copy_verifies_against_a_seal_of_the_file(sqlite_db, blank_postgres_db, effects):
    agent = shop(effects, SCRIPT, rules=[sayso.Rule("pay", approvals=2, facts=lambda: {"ratio": 1e22})])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime, Ledger.open(blank_postgres_db) as target:
        await runtime.forget((await done(runtime)).thread)
        waiting = await begin(runtime)
        sealed = await seal(ledger_of(runtime))
        await copy.copy(ledger_of(runtime), target, {"python": "moved"})
        assert await findings(target, against=sealed) == []
    async with sayso.Runtime([agent], db=blank_postgres_db, origin="moved") as runtime:
        await finish(runtime, waiting)
        assert await findings(ledger_of(runtime), against=sealed) == []


async def test_a_released_ledger_is_chained_when_it_is_migrated(tmp_path):
    with closing(sqlite3.connect(db := tmp_path / "ledger.db")) as file:
        file.executescript((Path(__file__).parents[1] / "released" / "0.1.0.sql").read_text())
    before = datetime.now(UTC)
    async with sayso.Runtime(examples.agents(), db=db, origin=examples.ORIGIN) as runtime:
        ledger = ledger_of(runtime)
        sealed = await seal(ledger)
        pause, *_ = await runtime.pauses()
        await decide(runtime, pause, sayso.Approve())

        result = await ledger.read(lambda tx: verify(tx, sealed))
        assert result.findings == []
        assert result.adopted == result.threads == len(await runtime.threads()) > 5
        assert before < result.vouches_from < datetime.now(UTC)
        assert set(await kinds(ledger, "UPDATE sayso_decisions SET type = 'reject'")) == {"changed"}


async def test_verifying_takes_no_more_memory_for_a_longer_thread(sqlite_db, monkeypatch):
    monkeypatch.setattr(chain, "PAGE", 10)
    first = runs.draft(input="go", thread=None, agent="a", origin="o")

    def add(tx, count):
        for _ in range(count):
            runs.add(tx, runs.draft(input="go", thread=first.thread, agent="a", origin="o"))
            chain.store(tx)

    def peak(tx):
        verify(tx)  # fills Python's own pools of spare objects
        tracemalloc.start()
        try:
            assert verify(tx).findings == []
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    async with Ledger.open(sqlite_db) as ledger:
        await ledger.write(lambda tx: (threads.take_run(tx, first, new=True), add(tx, 50)))
        short = await ledger.read(peak)
        await ledger.write(lambda tx: add(tx, 450))
        assert await ledger.read(peak) < 1.5 * short


async def test_threads_from_before_the_chain_are_adopted_on_either_database(runtime, ledger, monkeypatch):
    monkeypatch.setattr(chain, "PAGE", 2)  # so that a thread takes several entries
    erased, waiting = await done(runtime), await begin(runtime)
    await runtime.forget(erased.thread)

    await ledger.write(lambda tx: (tx.execute(tables.chain.delete()), chain.adopt(tx)))
    await finish(runtime, waiting)

    result = await ledger.read(verify)
    assert (result.findings, result.adopted) == ([], 2)
