"""Prometheus metrics, counted in the ledger, so that they are right whichever process did the work."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import BigInteger, func, select, type_coerce

from sayso.ledger import Tx, pauses, runs, tables

DECISION_BUCKETS = (1, 5, 15, 60, 300, 900, 3_600, 14_400, 86_400, 604_800)
"""In seconds: from a script to a week."""

_MICROSECONDS = 1_000_000
_pauses, _runs = tables.pauses.c, tables.runs.c


@dataclass(frozen=True)
class _Figures:
    tx: Tx

    def collect(self) -> Iterator[Metric]:
        yield from self._inbox()
        yield from self._queue()
        yield self._time_to_decision()

    def _inbox(self) -> Iterator[Metric]:
        unknown = func.count().filter(pauses.lists(_pauses.reason_kinds, "unknown_outcome"))
        query = select(func.count(), unknown, func.min(_pauses.created_at)).where(_pauses.status == "open")
        count, unknowns, oldest = self.tx.execute(query).one()
        yield GaugeMetricFamily("sayso_open_pauses", "Pauses that wait for a person.", count)
        yield GaugeMetricFamily(
            "sayso_oldest_open_pause_seconds",
            "How long the oldest open pause has waited.",
            (self.tx.now - oldest).total_seconds() if oldest else 0,
        )
        yield GaugeMetricFamily(
            "sayso_unknown_outcomes", "Calls that may or may not have run, and wait for a person.", unknowns
        )

    def _queue(self) -> Iterator[Metric]:
        query = select(_runs.status, func.count()).where(runs.IN_QUEUE)
        counts = dict(self.tx.execute(query.group_by(_runs.status)).all())
        yield GaugeMetricFamily("sayso_queue_depth", "Runs that wait for a runner.", counts.get("queued", 0))
        yield GaugeMetricFamily(
            "sayso_running_runs", "Runs that are being advanced.", counts.get("running", 0)
        )
        yield GaugeMetricFamily(
            "sayso_pending_notices",
            "Notices that have not been delivered yet.",
            self.tx.execute(select(func.count()).select_from(tables.notices)).scalar_one(),
        )

    def _time_to_decision(self) -> Metric:
        took = type_coerce(_pauses.closed_at, BigInteger) - type_coerce(_pauses.created_at, BigInteger)
        within = [func.count().filter(took <= seconds * _MICROSECONDS) for seconds in DECISION_BUCKETS]
        query = select(func.sum(took), *within, func.count()).where(_pauses.status == "decided")
        total, *counts = self.tx.execute(query).one()
        edges = [*(str(float(seconds)) for seconds in DECISION_BUCKETS), "+Inf"]
        return HistogramMetricFamily(
            "sayso_time_to_decision_seconds",
            "From the opening of a pause to the decision that closed it.",
            buckets=list(zip(edges, counts, strict=True)),
            sum_value=float(total or 0) / _MICROSECONDS,
        )


def render(tx: Tx) -> bytes:
    return generate_latest(_Figures(tx))
