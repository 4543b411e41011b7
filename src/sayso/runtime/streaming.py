"""Merges one run's stored events with the text that its models are writing, into one ordered stream."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from sayso.errors import Conflict
from sayso.ledger import Ledger, Tx, events, runs, statuses, tables
from sayso.ledger.signals import EventSignal
from sayso.records import Event

IDLE_SECONDS = 1.0


async def stream(
    ledger: Ledger, run_id: str, after: int, on_idle: Callable[[], Awaitable[None]]
) -> AsyncGenerator[Event]:
    """The run's events past `after`, until it has paused or ended."""
    where = [tables.events.c.run == run_id]

    def look(tx: Tx) -> tuple[EventSignal, bool]:
        stopped, last = runs.status(tx, run_id) not in statuses.ACTIVE, events.last_of(tx, run_id)
        if after > last and after > events.highest(tx):
            raise Conflict(events.past_the_end(after), code="start_over")
        return EventSignal(last, "", "", None), stopped

    with ledger.signals.watch(run_id, text=True) as watch:
        latest, stopped = await ledger.patiently(look)
        signals: list[EventSignal | Event] = [latest]
        while True:
            for signal in signals:
                if not isinstance(signal, EventSignal):
                    yield signal
                while isinstance(signal, EventSignal) and after < signal.seq:
                    read = partial(events.read, where=where, after=after, until=signal.seq)
                    batch, after = await ledger.patiently(read)
                    for event in batch:
                        yield event
            if stopped:
                return
            signals = list(await watch.take(IDLE_SECONDS))
            if not signals:
                await on_idle()
            if not signals or any(isinstance(each, EventSignal) and each.type == "run" for each in signals):
                latest, stopped = await ledger.patiently(look)
                # Text that came during that read belongs before the events that it found.
                signals += [*watch.take_now(), latest]
