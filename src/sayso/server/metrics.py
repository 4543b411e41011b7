"""Prometheus metrics, counted in the ledger, so that they are right whichever process did the work."""

from collections.abc import Iterator
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import func, select

from sayso.ledger import Tx, pauses, runs, tables, waits

_pauses, _runs = tables.pauses.c, tables.runs.c


def render(tx: Tx) -> bytes:
    """All the metrics, in Prometheus's text format."""
    metrics = [GaugeMetricFamily(f"sayso_{name}", meaning, value) for name, meaning, value in _gauges(tx)]
    return generate_latest(SimpleNamespace(collect=lambda: [*metrics, _time_to_decision(tx)]))


def _gauges(tx: Tx) -> Iterator[tuple[str, str, float]]:
    unknown = func.count().filter(pauses.lists(_pauses.reason_kinds, "unknown_outcome"))
    query = select(func.count(), unknown, func.min(_pauses.created_at)).where(_pauses.status == "open")
    count, unknowns, oldest = tx.execute(query).one()
    waited = (tx.now - oldest).total_seconds() if oldest else 0
    yield "open_pauses", "Pauses that wait for a person.", count
    yield "oldest_open_pause_seconds", "How long the oldest open pause has waited.", waited
    yield "unknown_outcomes", "Calls that may or may not have run, and wait for a person.", unknowns

    by_status = select(_runs.status, func.count()).where(runs.IN_QUEUE).group_by(_runs.status)
    counts = dict(tx.execute(by_status).all())
    yield "queue_depth", "Runs that wait for a runner.", counts.get("queued", 0)
    yield "running_runs", "Runs that are being advanced.", counts.get("running", 0)

    # The others only wait for their pause to change.
    pending = (tables.notices.c.attempts > 0) | (tables.notices.c.due_at <= tx.now)
    notices = tx.execute(select(func.count()).where(pending)).scalar_one()
    yield "pending_notices", "Notices that have not been delivered yet.", notices


def _time_to_decision(tx: Tx) -> Metric:
    total, *counts = waits.count(tx)
    edges = [*(str(float(seconds)) for seconds in waits.BUCKETS), "+Inf"]
    return HistogramMetricFamily(
        "sayso_time_to_decision_seconds",
        "From the opening of a pause to the decision that closed it.",
        buckets=list(zip(edges, counts, strict=True)),
        sum_value=total / waits.MICROSECONDS,
    )
