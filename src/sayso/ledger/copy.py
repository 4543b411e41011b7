"""Copies a ledger from a SQLite file to PostgreSQL, for `sayso ledger copy`. Backups use its copying too."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, Table, func, literal, select, text, tuple_

from sayso.errors import Conflict, Invalid, quoted, suggest
from sayso.ledger import jobs, statuses, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.transaction import Tx, as_dict

BATCH = 200

_runs = tables.runs.c
_TABLES = [each for each in tables.metadata.sorted_tables if each not in tables.DERIVED]


@dataclass(frozen=True)
class Copied:
    threads: int
    runs: int
    open_pauses: int
    unfinished: dict[str, int]
    """How many runs have yet to end, by the origin that they now have."""


async def copy(source: Ledger, target: Ledger, origins: Mapping[str, str]) -> Copied:
    """Copy everything or nothing into an empty ledger, renaming `origins`, and make the source read-only.

    If both took decisions, a call could be approved and run once in each.
    """

    def work(tx: Tx) -> Copied:
        lift_timeouts(tx)
        jobs.install(tx)
        tx.execute(text(f"LOCK TABLE {', '.join(each.name for each in _TABLES)} IN EXCLUSIVE MODE"))
        if not is_empty(tx):
            raise Conflict(
                f"The ledger {target.database.name} is not empty, so nothing was copied. Name a new database.",
                code="not_empty",
            )
        # The file is made read-only first: a crash between the two commits leaves no ledger writable, never both.
        with source.database.transaction(write=True) as file:
            _make_read_only(file, target.database.name)
            copy_tables(file, tx, origins)
            active = select(_runs.id).where(_runs.status.in_(statuses.ACTIVE)).order_by(_runs.seq)
            for run in tx.execute(active).scalars().all():
                jobs.defer(tx, run)
            return _count(tx)

    return await target.write(work)


def lift_timeouts(tx: Tx) -> None:
    """PostgreSQL would end a transaction that waits for the file for long."""
    tx.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))


def is_empty(tx: Tx) -> bool:
    return not any(tx.execute(select(1).select_from(each).limit(1)).first() for each in _TABLES)


def copy_tables(source: Connection, tx: Tx, origins: Mapping[str, str]) -> None:
    """Copy every row into the empty ledger of `tx`. Either side may be SQLite or PostgreSQL."""
    for table in _TABLES:
        _copy_table(source, tx, table, origins)


def check_origins(tx: Tx, names: Mapping[str, str]) -> None:
    """Refuse to rename an origin that no thread has, which would be a typing mistake."""
    known = list(tx.execute(select(tables.threads.c.origin).distinct()).scalars())
    for name in names:
        if name not in known:
            raise Invalid(f"--origin: no thread has the origin {quoted(name)}.{suggest(name, known)}")


def _make_read_only(file: Connection, target: str) -> None:
    """It uses triggers, which also stop a process that has the file open already."""
    refusal = "'" + f"it was copied to {target}, which is the one to use now".replace("'", "''") + "'"
    earlier = file.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name LIKE 'sayso_sealed_%'").scalar()
    if earlier and refusal not in earlier:
        raise Conflict(
            "This ledger has been copied to another database, where its runs may have gone on. "
            "Move that one with pg_dump.",
            code="already_copied",
        )
    for table in _TABLES:
        for change in ("insert", "update"):
            file.exec_driver_sql(
                f"CREATE TRIGGER IF NOT EXISTS sayso_sealed_{change}_{table.name} BEFORE {change} "
                f"ON {table.name} BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )


def _copy_table(source: Connection, tx: Tx, table: Table, origins: Mapping[str, str]) -> None:
    stored = tables.as_stored(table)  # the chain covers JSON as its text, so that has to arrive unchanged
    key = [stored.c[each.name] for each in table.primary_key]
    page = first_page = stored.select().order_by(*key).limit(BATCH)
    while rows := [as_dict(row) for row in source.execute(page)]:
        page = first_page.where(tuple_(*key) > tuple_(*(literal(rows[-1][it.name], it.type) for it in key)))
        if "origin" in table.c:
            rows = [row | {"origin": origins.get(row["origin"], row["origin"])} for row in rows]
        tx.insert(stored, rows)
        tx.written.clear()  # these rows come with their chain
    if "seq" in table.c and tx.database.file is None:
        sequence = func.pg_get_serial_sequence(table.name, "seq")
        tx.execute(select(func.setval(sequence, func.max(table.c.seq))))


def _count(tx: Tx) -> Copied:
    count = select(func.count())
    unfinished = select(_runs.origin, func.count()).where(_runs.status.in_(statuses.UNFINISHED))
    return Copied(
        threads=tx.execute(count.select_from(tables.threads)).scalar_one(),
        runs=tx.execute(count.select_from(tables.runs)).scalar_one(),
        open_pauses=tx.execute(count.where(tables.pauses.c.status == "open")).scalar_one(),
        unfinished=dict(tx.execute(unfinished.group_by(_runs.origin)).all()),
    )
