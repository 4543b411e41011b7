"""Compares the ledger with its chain, and the chain with a seal, for `sayso ledger verify`."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from canonicaljson import encode_canonical_json
from sqlalchemy import bindparam, select

from sayso.errors import quoted
from sayso.ledger import chain, coverage, statuses, tables
from sayso.ledger.coverage import Covered, Values
from sayso.ledger.replay import BROKEN, BrokenChain, Replay
from sayso.ledger.seals import Seal, Summary, summarize
from sayso.ledger.transaction import Tx

LISTED = 20
"""How many findings a result lists. The rest are only counted."""

Kind = Literal["changed", "added", "removed", "reordered", "broken_chain", "rolled_back", "rebuilt"]

_THREAD_OF_PAUSE = select(tables.pauses.c.thread).where(tables.pauses.c.id == bindparam("id"))
# These four queries read the temporary tables of `replay.py`.
_UNSEEN = """
    SELECT noun, id, thread FROM expected JOIN heads USING (thread)
    WHERE seq IS NULL AND state IS NOT :broken ORDER BY number
"""
_OUT_OF_ORDER = """
    SELECT noun, id, thread FROM (
        SELECT *, lag(seq) OVER (PARTITION BY thread, noun ORDER BY number) AS earlier
        FROM (SELECT number, noun, id, thread, seq FROM expected WHERE seq IS NOT NULL)
    ) WHERE seq < earlier
"""
_REMOVALS = (
    "SELECT thread, state, removed, removed_by FROM heads WHERE removed IS NOT NULL ORDER BY state, removed"
)
_TOTALS = """
    SELECT count(*) FILTER (WHERE state IS NOT :pruned), count(*) FILTER (WHERE state = :erased),
        count(*) FILTER (WHERE state = :pruned), count(since), max(since)
    FROM heads WHERE thread != :ledger
"""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    thread: str | None
    message: str


@dataclass(frozen=True)
class Removal:
    thread: str
    kind: str
    """`erased` or `pruned`."""
    at: datetime
    by: str | None


@dataclass
class Verification:
    """The result of a verification. The ledger is intact if it has no findings."""

    findings: list[Finding] = field(default_factory=list)
    found: int = 0
    entries: int = 0
    threads: int = 0
    erased: int = 0
    pruned: int = 0
    adopted: int = 0
    """Threads that are older than the chain."""
    vouches_from: datetime | None = None
    """When those were chained. A change that was made to them before then cannot be found."""
    removals: list[Removal] = field(default_factory=list)
    """Every thread that was erased or pruned after the seal. A part of the list could hide the one that matters."""
    summary: Summary | None = None
    """The chains as they stood at the entry that was asked for."""

    def report(self, kind: Kind, thread: str | None, message: str) -> None:
        self.found += 1
        if len(self.findings) < LISTED:
            self.findings.append(Finding(kind, thread, message))


def verify(tx: Tx, against: Seal | None = None, *, up_to: int = 0) -> Verification:
    """Check one snapshot of the ledger, in one pass over each table. It locks nothing, so writers can go on.

    The result has a summary of the chains up to the entry whose `seq` is `up_to`, or up to the seal.
    """
    up_to = against.entry if against else up_to
    result, replay = Verification(), Replay(up_to)
    with closing(replay.scratch) as scratch:
        _read_chain(tx, replay, result)
        for covered in coverage.BY_TABLE.values():
            for row in chain.stored_rows(tx, covered.table):
                _compare(tx, replay, result, covered, covered.as_read(row))
        for noun, id, thread in scratch.execute(_UNSEEN, {"broken": BROKEN}):
            result.report("removed", thread, f"{_named(noun, id, thread)} was removed.")
        for noun, id, thread in scratch.execute(_OUT_OF_ORDER):
            result.report(
                "reordered", thread, f"{_named(noun, id, thread)} was moved before an earlier {noun}."
            )
        _count(scratch, result)
        sealed = scratch.execute("SELECT thread, sealed FROM heads WHERE sealed IS NOT NULL ORDER BY thread")
        result.summary = summarize(sealed)
        for thread, kind, at, by in scratch.execute(_REMOVALS) if against else ():
            result.removals.append(Removal(thread, kind, tables.instant(at), by))
        # A chain that is broken cannot match a seal, and has been reported more exactly already.
        if against and not scratch.execute("SELECT 1 FROM heads WHERE state = ?", [BROKEN]).fetchone():
            _compare_seal(replay, result, against, result.summary)
    return result


def _read_chain(tx: Tx, replay: Replay, result: Verification) -> None:
    for entry in chain.stored_rows(tx, tables.chain):
        result.entries += 1
        thread = entry["thread"] = str(entry["thread"])
        try:
            replay.add(entry)
        except BrokenChain as error:
            owner = f"the chain of thread {thread}" if thread else "the ledger's own chain"
            result.report("broken_chain", thread or None, f"Entry {entry['position']} of {owner} {error}.")


def _compare(tx: Tx, replay: Replay, result: Verification, covered: Covered, row: Values) -> None:
    """Report how a stored row differs from what the chain says of it."""
    id = covered.id_of(row)
    expected = replay.expected(covered.noun, id)
    thread = expected["thread"] if expected else _thread_of(tx, covered, row)
    state = replay.head(thread).state if thread else None
    if state == BROKEN:
        return
    if expected is None or expected["seq"] is not None:
        result.report(
            "added", thread, f"{_named(covered.noun, id, thread)} was added: sayso did not write it."
        )
        return
    replay.scratch.execute("UPDATE expected SET seq = ? WHERE number = ?", [row["seq"], expected["number"]])
    parts, salts = json.loads(expected["parts"]), json.loads(expected["salts"])
    changed = [
        part.columns
        for part in covered.parts.values()
        if not _matches(part, row, parts.get(part.name), salts)
    ]
    if covered is coverage.RUNS and row["ended_at"] is None and row["status"] not in statuses.UNFINISHED:
        changed.append(["status"])
    if state == chain.ERASED:
        changed += [[name] for name in coverage.left_after_erasure(covered, row)]
    if changed:
        where = "; ".join(dict.fromkeys(" or ".join(columns) for columns in changed))
        result.report("changed", thread, f"{_named(covered.noun, id, thread)} was changed, in: {where}.")


def _matches(part: coverage.Part, row: Values, summary: object, salts: Values) -> bool:
    try:
        found = part.summary(row, salts.get(part.name, ""), encode_canonical_json)
        return bool((list(found) if isinstance(found, tuple) else found) == summary)
    except (TypeError, ValueError):  # SQLite lets a column hold a value of any type
        return False


def _thread_of(tx: Tx, covered: Covered, row: Values) -> str | None:
    if covered is coverage.DECISIONS:
        return next((each["thread"] for each in tx.rows(_THREAD_OF_PAUSE, id=row["pause"])), None)
    return str(row["id" if covered is coverage.THREADS else "thread"])


def _named(noun: str, id: str, thread: str | None) -> str:
    """A row, as the subject of a sentence."""
    name = f"{noun.capitalize()} {id}"
    if noun == "decision" and id.count(" ") >= 2:
        pause, _, by = id.split(" ", 2)
        name = f"A decision by {quoted(by)} on pause {pause}"
    return name if thread is None or noun == "thread" else f"{name} of thread {thread}"


def _count(scratch: sqlite3.Connection, result: Verification) -> None:
    names = {"erased": chain.ERASED, "pruned": chain.PRUNED, "ledger": chain.LEDGER}
    *totals, since = scratch.execute(_TOTALS, names).fetchone()
    result.threads, result.erased, result.pruned, result.adopted = totals
    result.vouches_from = since and tables.instant(since)


def _compare_seal(replay: Replay, result: Verification, seal: Seal, now: Summary) -> None:
    then = seal.summary
    if replay.head(chain.LEDGER).sealed != seal.entry_digest:
        message = (
            "The ledger does not know this seal. It was rolled back to before the seal, or is another ledger."
        )
        result.report("rolled_back", None, message)
    elif now != then:
        thread = then.only_difference(now)
        subject = f"Thread {thread}" if thread else "More than one thread"
        if now.threads == then.threads:
            result.report(
                "rebuilt", thread, f"{subject} has a chain that was rebuilt or cut short since the seal."
            )
        else:
            kind: Kind = "removed" if now.threads < then.threads else "added"
            deed = f"was {kind} with its chain" if thread else "differs"
            counts = f"The seal covers {then.threads:,}, and the ledger has {now.threads:,} from before it."
            result.report(kind, thread, f"{subject} {deed}. {counts}")
