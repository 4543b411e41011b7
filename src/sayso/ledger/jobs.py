"""The queue of a PostgreSQL ledger, which is Procrastinate's. A run has one job while it is queued or running.

Jobs move through Procrastinate's SQL functions inside the ledger's own transactions, so a run and its job
cannot disagree. Its `Worker` is not used: that stops its heartbeat while it drains, exits in a long outage,
and after a freeze finishes a job that has passed to another worker.
"""

import hashlib
import json
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, Text, column, text

from sayso.ledger import runs
from sayso.ledger.transaction import Tx

_OURS = "task_name = 'sayso.advance'"
_TAKEN = "id, attempts, lock"
_JOB = column("id", BigInteger), column("attempts", BigInteger), column("run", Text)
_DEFER = text("""
    SELECT procrastinate_defer_jobs_v1(CAST(ARRAY[
        ROW(CAST(:queue AS text), 'sayso.advance', 0, CAST(:run AS text), NULL, '{}', NULL)
    ] AS procrastinate_job_to_defer_v1[]))
""")
_FINISH = text("""
    SELECT procrastinate_finish_job_v1(id, 'succeeded', true) FROM procrastinate_jobs WHERE lock = :run
""")
# Procrastinate's own fetch cannot pass over the jobs that a worker has declined.
_FETCH = text(f"""
    WITH oldest AS MATERIALIZED (
        SELECT id AS job FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name = ANY(CAST(:queues AS text[])) AND lock <> ALL(CAST(:but AS text[]))
        ORDER BY priority DESC, id LIMIT :most FOR UPDATE SKIP LOCKED
    )
    UPDATE procrastinate_jobs SET status = 'doing', worker_id = :worker FROM oldest WHERE id = job
    RETURNING {_TAKEN}
""").columns(*_JOB)
_FETCH_RUN = text(f"""
    UPDATE procrastinate_jobs SET status = 'doing', worker_id = :worker
    WHERE lock = :run AND status = 'todo' RETURNING {_TAKEN}
""").columns(*_JOB)
_HOLDS = text(f"""
    SELECT {_TAKEN} FROM procrastinate_jobs WHERE id = :id AND attempts = :attempts FOR SHARE
""").columns(*_JOB)
_RETRY = f"""
    WITH left_behind AS MATERIALIZED (
        SELECT id, lock FROM procrastinate_jobs WHERE {_OURS} AND status = 'doing' AND ({{}})
        FOR UPDATE SKIP LOCKED
    )
    SELECT lock, procrastinate_retry_job_v2(id, NULL, NULL, NULL, NULL) FROM left_behind
"""
_GIVE_BACK = text(_RETRY.format("worker_id = :worker AND lock <> ALL(CAST(:keep AS text[]))"))

# A worker holds this lock on the connection that beats, so the server knows at once when its process dies.
# Behind a pooler in transaction mode it cannot, and only its silence tells.
_PRESENCE = "hashtextextended('sayso worker ' || id, 0)"
_BEAT = text(f"""
    INSERT INTO procrastinate_workers (id, sayso_queues, sayso_holds_lock) OVERRIDING SYSTEM VALUE
    VALUES (:worker, CAST(:queues AS text[]), :lock)
    ON CONFLICT (id) DO UPDATE
    SET last_heartbeat = now(), sayso_queues = excluded.sayso_queues, sayso_holds_lock = excluded.sayso_holds_lock
    RETURNING CASE WHEN sayso_holds_lock THEN pg_advisory_lock_shared({_PRESENCE}) END
""")
_PRUNE = text(f"""
    SELECT procrastinate_unregister_worker_v1(id) FROM procrastinate_workers
    WHERE id <> :worker AND CASE
        WHEN last_heartbeat < now() - make_interval(secs => :silent) THEN true
        WHEN sayso_holds_lock AND last_heartbeat < now() - make_interval(secs => :gone)
            THEN pg_try_advisory_xact_lock({_PRESENCE})
    END
    FOR UPDATE SKIP LOCKED
""")
_REVIVE = text(_RETRY.format("worker_id IS NULL"))

_WORKERS = text(
    "SELECT id FROM procrastinate_workers WHERE sayso_queues IS NULL OR :queue = ANY(sayso_queues)"
)
# Procrastinate's triggers notify its own workers and log each job. sayso reads neither, and a commit that
# notifies takes a lock that every other such commit on the server has to wait for.
_ADAPT = """
    ALTER TABLE procrastinate_workers ADD sayso_queues text[], ADD sayso_holds_lock boolean NOT NULL DEFAULT true;
    ALTER TABLE procrastinate_jobs
        DISABLE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1,
        DISABLE TRIGGER procrastinate_trigger_status_events_insert_v1,
        DISABLE TRIGGER procrastinate_trigger_status_events_update_v1;
    CREATE INDEX IF NOT EXISTS sayso_jobs_lock ON procrastinate_jobs (lock)
"""
# Not `to_regclass`, whose cache can miss what was created while this transaction waited for its lock.
_OWN_INDEX = text(
    "SELECT 1 FROM pg_indexes WHERE indexname = 'sayso_jobs_lock' AND schemaname = current_schema()"
)
_WORKER_COLUMNS = text("""
    SELECT attname FROM pg_attribute JOIN pg_class ON attrelid = pg_class.oid
    JOIN pg_namespace ON relnamespace = pg_namespace.oid
    WHERE relname = 'procrastinate_workers' AND nspname = current_schema()
""")


class Job(NamedTuple):
    id: int
    attempts: int
    """Rises whenever the job goes back to the queue, so it tells one holder from the next."""
    run: str


def is_installed(tx: Tx) -> bool:
    return "sayso_queues" in tx.execute(_WORKER_COLUMNS).scalars()


def install(tx: Tx) -> None:
    tx.lock_schema()
    if tx.execute(_OWN_INDEX).first() is None:
        from procrastinate.schema import SchemaManager

        tx.connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))
    if not is_installed(tx):
        tx.connection.exec_driver_sql(_ADAPT)


def queue_of(origin: str, agent: str) -> str:
    """A digest, because the name becomes part of a notification channel, which has 63 bytes."""
    return "sayso." + hashlib.sha256(json.dumps([origin, agent]).encode()).hexdigest()[:32]


def defer(tx: Tx, run_id: str) -> None:
    """Make the job of a run that has none."""
    run = runs.get(tx, run_id)
    if not run.external:
        tx.send(_DEFER, queue=queue_of(run.origin, run.agent), run=run.id)


def follow_runs(tx: Tx) -> None:
    """A ledger hook. Whatever takes a run out of `running` or `queued` also ends its job."""
    for event in tx.events:
        if event["type"] == "run" and event["status"] != "running":
            tx.send(_FINISH, run=event["run"])
            if event["status"] == "queued" and event["run"] in tx.queued:
                tx.send(_DEFER, queue=queue_of(*tx.queued[event["run"]]), run=event["run"])


def fetch(tx: Tx, worker: int, queues: list[str], most: int, but: list[str]) -> list[Job]:
    """Take the jobs that have waited longest, except those of the runs in `but`."""
    return sorted(Job(**row) for row in tx.rows(_FETCH, worker=worker, queues=queues, most=most, but=but))


def fetch_run(tx: Tx, worker: int, run: str) -> list[Job]:
    """Take one run's job out of turn, unless somebody has it."""
    return [Job(**row) for row in tx.rows(_FETCH_RUN, worker=worker, run=run)]


def holds(tx: Tx, job: Job) -> Callable[[], object]:
    """Ask whether the job is still with whoever fetched it. If so, it stays there for this transaction."""
    return tx.send(_HOLDS, id=job.id, attempts=job.attempts)


def give_back(tx: Tx, worker: int, keep: Collection[str]) -> None:
    """Return the worker's jobs to the queue, but for those of the runs to `keep`."""
    tx.execute(_GIVE_BACK, {"worker": worker, "keep": list(keep)})


def register(tx: Tx) -> int:
    return int(tx.execute(text("SELECT worker_id FROM procrastinate_register_worker_v1()")).scalar_one())


def unregister(tx: Tx, worker: int) -> None:
    give_back(tx, worker, ())
    tx.execute(text("SELECT procrastinate_unregister_worker_v1(:worker)"), {"worker": worker})


def workers(tx: Tx, queue: str) -> list[str]:
    """The workers that serve the queue. One that has yet to send its first heartbeat is taken to."""
    return [str(id) for id in tx.execute(_WORKERS, {"queue": queue}).scalars()]


def beat(session: Connection, worker: int, queues: list[str], *, lock: bool) -> None:
    """Say that the worker is alive and serves these queues. With `lock`, its session also holds a lock.

    A worker that was taken for dead is on the list again afterwards, without its jobs.
    """
    session.execute(_BEAT, {"worker": worker, "queues": queues, "lock": lock})


def revive(session: Connection, worker: int, *, silent: float, gone: float) -> list[str]:
    """Queue again, and return, the runs of workers `silent` for so many seconds, or disconnected and `gone`."""
    session.execute(_PRUNE, {"worker": worker, "silent": silent, "gone": gone})
    return list(session.execute(_REVIVE).scalars())
