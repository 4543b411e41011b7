"""The outbox of the Temporal engine: which queued runs have been sent to Temporal, and who is advancing them.

The ledger and Temporal share no transaction. But whoever queues a run also writes its job (see `jobs.py`), so
that job serves as the outbox row. It is `todo` until a runner sends it, and becomes `todo` again if that runner
stops or dies. Because both engines go by the same row, they can follow one another, or overlap, on one ledger.

A job's `args` have two keys. While `temporal` equals the id of the runner that holds the job, Temporal may hand
the job to another runner. A runner of the other engine never sets that key, so its jobs stay with it. `began` is
when Temporal started the latest attempt that took the job, which keeps out an older attempt that arrives late.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import BigInteger, Text, column, text

from sayso.ledger.transaction import Tx

_ENTRY = column("job", BigInteger), column("run", Text), column("queue", Text)
_AS_ENTRY = "id AS job, lock AS run, queue_name AS queue"
_HOLD = "status = 'doing', worker_id = :worker, args = args || jsonb_build_object('temporal', CAST(:worker AS bigint))"
_TAKE_UNSENT = text(f"""
    WITH oldest AS MATERIALIZED (
        SELECT id AS unsent FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name = ANY(CAST(:queues AS text[]))
        ORDER BY priority DESC, id LIMIT :most FOR UPDATE SKIP LOCKED
    )
    UPDATE procrastinate_jobs SET {_HOLD} FROM oldest WHERE id = unsent RETURNING {_AS_ENTRY}
""").columns(*_ENTRY)
_HELD = text(f"""
    SELECT {_AS_ENTRY} FROM procrastinate_jobs
    WHERE status = 'doing' AND worker_id = :worker AND id > :after ORDER BY id LIMIT :most
""").columns(*_ENTRY)
_BEGIN = text(f"""
    UPDATE procrastinate_jobs SET {_HOLD} || jsonb_build_object('began', CAST(:began AS float))
    WHERE id = :job AND lock = :run AND coalesce(CAST(args -> 'began' AS float), 0) <= :began
        AND (status = 'todo' OR worker_id IS NULL OR worker_id IN (:worker, CAST(args -> 'temporal' AS bigint)))
    RETURNING {_AS_ENTRY}
""").columns(*_ENTRY)
_KEEP = text("""
    UPDATE procrastinate_jobs SET args = args - 'temporal'
    WHERE worker_id = :worker AND lock = ANY(CAST(:runs AS text[])) AND args -> 'temporal' IS NOT NULL
""")


class Entry(NamedTuple):
    job: int
    """Rises each time that the run is queued."""
    run: str
    queue: str


def ledger_name(tx: Tx) -> str:
    """A random name for this ledger, made on first use, which keeps it apart from others in a Temporal namespace."""
    tx.lock_schema()
    tx.execute(
        text("CREATE TABLE IF NOT EXISTS sayso_temporal AS SELECT left(md5(random()::text), 12) AS name")
    )
    return str(tx.execute(text("SELECT name FROM sayso_temporal")).scalar_one())


def take_unsent(tx: Tx, worker: int, queues: list[str], most: int) -> list[Entry]:
    """Take the entries that have waited longest, for the worker to send."""
    return sorted(Entry(**row) for row in tx.rows(_TAKE_UNSENT, worker=worker, queues=queues, most=most))


def held(tx: Tx, worker: int, after: int, most: int) -> list[Entry]:
    """A page of the entries that the worker has sent and nobody has begun, or that it has begun itself."""
    return [Entry(**row) for row in tx.rows(_HELD, worker=worker, after=after, most=most)]


def begin(tx: Tx, worker: int, run: str, job: int, began: float) -> Callable[[], object]:
    """Take the job for an attempt that Temporal started at `began`.

    The answer is false if the job is over, a later attempt has taken it, or its holder does not depend on Temporal.
    """
    return tx.send(_BEGIN, worker=worker, run=run, job=job, began=began)


def keep(tx: Tx, worker: int, runs: Collection[str]) -> None:
    """Refuse these runs to Temporal's retries, for as long as the ledger hears from the worker."""
    tx.execute(_KEEP, {"worker": worker, "runs": list(runs)})
