"""Reads the chain from its start, checks each entry, and works out what each row of the ledger has to hold.

What it works out goes into a temporary SQLite file, so memory does not grow with the ledger or with a thread.

Anyone who can write to the database can also add a well-formed entry. So an entry is refused if it does what sayso
never does: rewrite what was proposed or shown, or change or add to something that had finished. Otherwise a
sealed record could be altered by adding to it.
"""

import json
import sqlite3
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from sayso.ledger import chain, coverage, tables
from sayso.ledger.coverage import Covered, Values

_SCHEMA = """
    CREATE TABLE heads (
        thread TEXT PRIMARY KEY, position INTEGER, digest TEXT, sealed TEXT, state TEXT, since INTEGER,
        removed INTEGER, removed_by TEXT
    ) WITHOUT ROWID;
    CREATE TABLE expected (
        number INTEGER PRIMARY KEY, noun TEXT, id TEXT, thread TEXT, parts TEXT, salts TEXT, finished INTEGER,
        seq INTEGER, UNIQUE (noun, id)
    );
"""
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
BROKEN = "broken"


class BrokenChain(Exception):
    """An entry cannot be right. Its message completes a sentence that begins "Entry 7 of the thread's chain"."""


@dataclass
class Head:
    """How a thread's chain stands after the entries that have been read."""

    thread: str
    position: int
    digest: str
    sealed: str | None = None
    """Its digest at the time of the seal, if it existed then."""
    state: str | None = None
    """`ERASED`, `PRUNED` or `BROKEN`, if it is one of them."""
    since: int | None = None
    """When it was adopted, if it is older than the chain."""
    removed: int | None = None
    """When it was erased or pruned, if that was after the seal."""
    removed_by: str | None = None


class Replay:
    def __init__(self, sealed_up_to: int) -> None:
        self.scratch = sqlite3.connect("")
        self.scratch.row_factory = sqlite3.Row
        self.scratch.executescript(_SCHEMA)
        self._sealed_up_to = sealed_up_to
        self._has_seal = False

    def head(self, thread: str) -> Head:
        found = self.scratch.execute("SELECT * FROM heads WHERE thread = ?", [thread]).fetchone()
        return Head(*found) if found else Head(thread, 0, thread)

    def expected(self, noun: str, id: str) -> sqlite3.Row | None:
        query = "SELECT * FROM expected WHERE noun = ? AND id = ?"
        found: sqlite3.Row | None = self.scratch.execute(query, [noun, id]).fetchone()
        return found

    def add(self, entry: Values) -> None:
        """Take the next entry. After it has raised `BrokenChain` for a thread, it ignores that thread's entries."""
        head = self.head(entry["thread"])
        if head.state == BROKEN:
            return
        try:
            body: Values = json.loads(entry["body"])
            self._link(head, entry, body)
            self._apply(head, entry, body)
        except (BrokenChain, *_MALFORMED) as error:
            head.state = BROKEN
            raise (error if isinstance(error, BrokenChain) else BrokenChain("cannot be read")) from None
        finally:
            self.scratch.execute(
                "REPLACE INTO heads VALUES (?, ?, ?, ?, ?, ?, ?, ?)", list(vars(head).values())
            )

    def _link(self, head: Head, entry: Values, body: Values) -> None:
        if head.state == chain.PRUNED:
            raise BrokenChain("was added after the thread was pruned")
        if body["kind"] == chain.PRUNED and not head.position:
            for seq, digest in body["heads"]:
                self._advance(head, entry["position"] - 1, seq, digest)
        if entry["position"] != head.position + 1:
            raise BrokenChain(f"stands where entry {head.position + 1} should, so one was removed or moved")
        if entry["digest"] != sha256((head.digest + entry["body"]).encode()).hexdigest():
            raise BrokenChain("does not match its digest, so it was changed, added or moved")
        self._advance(head, entry["position"], entry["seq"], entry["digest"])

    def _advance(self, head: Head, position: int, seq: int, digest: str) -> None:
        head.position, head.digest = position, str(digest)
        if seq <= self._sealed_up_to:
            head.sealed = head.digest

    def _apply(self, head: Head, entry: Values, body: Values) -> None:
        kind, at = body["kind"], tables.instant(body["at"])
        if kind == chain.ADOPTED:
            if self._has_seal:
                raise BrokenChain("claims that rows are older than the chain, but came after a seal")
            head.since = tables.microseconds(at)
        elif kind in (chain.ERASED, chain.PRUNED):
            if head.thread == chain.LEDGER:
                raise BrokenChain(f"says that the ledger's own chain was {kind}, which sayso never does")
            head.state = kind
            if entry["seq"] > self._sealed_up_to:
                head.removed = tables.microseconds(at)
                head.removed_by = str(body["by"]) if body.get("by") else None
        elif kind == chain.SEALED and head.thread == chain.LEDGER:
            self._has_seal = True
        for noun, id, parts in body["rows"] if kind in (chain.WRITTEN, chain.ADOPTED, chain.ERASED) else ():
            self._write(entry, kind, coverage.BY_NOUN[noun], str(id), dict(parts))

    def _write(self, entry: Values, kind: str, covered: Covered, id: str, written: dict[str, Any]) -> None:
        known = self.expected(covered.noun, id)
        if known is None:
            self._check_insert(entry, kind, covered, id, written.pop("in"))
        else:
            self._check_update(entry, kind, covered, known, written)
        parts = (json.loads(known["parts"]) if known else {}) | written
        salts = (json.loads(known["salts"]) if known else {}) | {
            name: entry["salt"] for name in written if covered.parts[name].is_content
        }
        finished = (known and known["finished"]) or (
            entry["position"] if covered.is_finished(parts) else None
        )
        row = [
            known and known["number"],
            covered.noun,
            id,
            entry["thread"],
            json.dumps(parts),
            json.dumps(salts),
        ]
        self.scratch.execute("REPLACE INTO expected VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", [*row, finished])

    def _check_insert(self, entry: Values, kind: str, covered: Covered, id: str, parent_id: Any) -> None:
        parent = self.expected(covered.parent, str(parent_id)) if covered.parent else None
        if kind == chain.ERASED or (parent["thread"] if parent else id) != entry["thread"]:
            raise BrokenChain(f"adds a {covered.noun} that is not of this thread")
        if parent and kind != chain.ADOPTED and _had_finished(parent, entry):
            raise BrokenChain(f"adds a {covered.noun} to {covered.parent} {parent_id}, which had finished")

    def _check_update(
        self, entry: Values, kind: str, covered: Covered, known: sqlite3.Row, written: Values
    ) -> None:
        for part in map(covered.parts.__getitem__, written):
            if kind == chain.ERASED:
                is_allowed = part.is_content
            else:
                is_open = not _had_finished(known, entry) or part.name in coverage.AFTER_THE_END
                is_allowed = kind == chain.WRITTEN and is_open and not part.is_fixed
            if not is_allowed or known["thread"] != entry["thread"]:
                raise BrokenChain(
                    f"rewrites {part.name} of {covered.noun} {known['id']}, which sayso never does"
                )


def _had_finished(row: sqlite3.Row, entry: Values) -> bool:
    """Whether it finished in an earlier transaction. Within one, sayso writes in any order."""
    return row["finished"] is not None and row["finished"] < entry["position"]
