"""The first tables."""

from alembic import op

revision = "0001"
down_revision = None

_TYPES = {
    "sqlite": {"serial": "INTEGER NOT NULL", "never_reused": "AUTOINCREMENT", "bytes": "BLOB"},
    "postgresql": {"serial": "BIGSERIAL NOT NULL", "never_reused": "", "bytes": "BYTEA"},
}

_SCHEMA = """
CREATE TABLE sayso_calls (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, run TEXT NOT NULL, thread TEXT NOT NULL, "key" TEXT NOT NULL,
    kind TEXT NOT NULL, parent TEXT, path TEXT NOT NULL, round INTEGER NOT NULL,
    status TEXT NOT NULL, epoch INTEGER, pause TEXT,
    digest TEXT NOT NULL, proposed_digest TEXT NOT NULL, given TEXT NOT NULL,
    created_at BIGINT NOT NULL, started_at BIGINT, ended_at BIGINT,
    name TEXT NOT NULL, args TEXT NOT NULL, proposed TEXT NOT NULL, said TEXT NOT NULL,
    message TEXT, result TEXT, late TEXT, artifact {bytes}
);
CREATE UNIQUE INDEX sayso_calls_id ON sayso_calls (id);
CREATE UNIQUE INDEX sayso_calls_key ON sayso_calls (run, "key");
CREATE INDEX sayso_calls_refused ON sayso_calls (run) WHERE status IN ('rejected', 'unknown');
CREATE INDEX sayso_calls_thread ON sayso_calls (thread, seq);

CREATE TABLE sayso_checkpoints (
    thread TEXT NOT NULL, graph TEXT NOT NULL, "key" TEXT NOT NULL, value {bytes} NOT NULL,
    PRIMARY KEY (thread, graph, "key")
);

CREATE TABLE sayso_decisions (
    seq {serial} PRIMARY KEY, pause TEXT NOT NULL, type TEXT NOT NULL,
    "by" TEXT NOT NULL, groups TEXT NOT NULL, toggle_only BOOLEAN NOT NULL, at BIGINT NOT NULL, content TEXT NOT NULL
);
CREATE INDEX sayso_decisions_pause ON sayso_decisions (pause);

CREATE TABLE sayso_events (
    seq {serial} PRIMARY KEY {never_reused}, run TEXT NOT NULL, thread TEXT NOT NULL,
    type TEXT NOT NULL, subject TEXT, status TEXT, at BIGINT NOT NULL
);
CREATE INDEX sayso_events_run ON sayso_events (run, seq);

CREATE TABLE sayso_messages (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, thread TEXT NOT NULL,
    lane TEXT NOT NULL, position INTEGER NOT NULL, message TEXT NOT NULL, native {bytes}
);
CREATE UNIQUE INDEX sayso_messages_id ON sayso_messages (id);
CREATE UNIQUE INDEX sayso_messages_position ON sayso_messages (thread, lane, position);

CREATE TABLE sayso_notices (
    seq {serial} PRIMARY KEY, pause TEXT NOT NULL, thread TEXT NOT NULL,
    target TEXT NOT NULL, attempts INTEGER NOT NULL, due_at BIGINT NOT NULL
);
CREATE INDEX sayso_notices_due ON sayso_notices (due_at);
CREATE UNIQUE INDEX sayso_notices_target ON sayso_notices (pause, target);

CREATE TABLE sayso_pauses (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, run TEXT NOT NULL, thread TEXT NOT NULL, call TEXT NOT NULL,
    status TEXT NOT NULL, groups TEXT NOT NULL, reason_kinds TEXT NOT NULL, owner TEXT, supersedes TEXT,
    created_at BIGINT NOT NULL, expires_at BIGINT, closed_at BIGINT,
    choices TEXT NOT NULL, reviews TEXT NOT NULL, reasons TEXT NOT NULL,
    shown TEXT NOT NULL, facts TEXT NOT NULL, tool TEXT NOT NULL, workers TEXT NOT NULL
);
CREATE INDEX sayso_pauses_deadline ON sayso_pauses (status, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sayso_pauses_groups ON sayso_pauses (groups, status, seq);
CREATE UNIQUE INDEX sayso_pauses_id ON sayso_pauses (id);
CREATE INDEX sayso_pauses_owner ON sayso_pauses (owner, status, seq);
CREATE INDEX sayso_pauses_run ON sayso_pauses (run, status, seq);
CREATE INDEX sayso_pauses_status ON sayso_pauses (status, seq);
CREATE INDEX sayso_pauses_thread ON sayso_pauses (thread);

CREATE TABLE sayso_runs (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, thread TEXT NOT NULL, agent TEXT NOT NULL, origin TEXT NOT NULL,
    status TEXT NOT NULL, epoch INTEGER NOT NULL, again BOOLEAN NOT NULL,
    usage TEXT NOT NULL, steps TEXT NOT NULL, cleared INTEGER,
    interrupt TEXT NOT NULL, review_plan BOOLEAN NOT NULL, model TEXT,
    started_by TEXT, aborted_by TEXT, idempotency_key TEXT, request_digest TEXT,
    created_at BIGINT NOT NULL, ended_at BIGINT, passed BOOLEAN, error TEXT,
    request TEXT NOT NULL, input TEXT, output TEXT
);
CREATE UNIQUE INDEX sayso_runs_id ON sayso_runs (id);
CREATE UNIQUE INDEX sayso_runs_idempotency_key ON sayso_runs (idempotency_key);
CREATE INDEX sayso_runs_status ON sayso_runs (status, seq);
CREATE INDEX sayso_runs_thread ON sayso_runs (thread, seq);

CREATE TABLE sayso_threads (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, agent TEXT NOT NULL, origin TEXT NOT NULL,
    title TEXT NOT NULL, started_by TEXT, context TEXT NOT NULL,
    usage TEXT NOT NULL, top_up TEXT NOT NULL, remembered TEXT NOT NULL,
    last_run TEXT NOT NULL, forgotten BOOLEAN NOT NULL, created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX sayso_threads_id ON sayso_threads (id);
CREATE INDEX sayso_threads_started_by ON sayso_threads (started_by, seq);

CREATE TABLE sayso_tokens (
    seq {serial} PRIMARY KEY, id TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL,
    roles TEXT NOT NULL, groups TEXT NOT NULL, created_at BIGINT NOT NULL, expires_at BIGINT, revoked_at BIGINT
);
CREATE UNIQUE INDEX sayso_tokens_digest ON sayso_tokens (digest);
CREATE UNIQUE INDEX sayso_tokens_id ON sayso_tokens (id)
"""


def upgrade() -> None:
    for statement in _SCHEMA.format_map(_TYPES[op.get_bind().dialect.name]).split(";"):
        op.execute(statement)
