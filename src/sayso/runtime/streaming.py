"""Merges the ledger's events with the text that models are writing, into one ordered stream."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from sayso.ledger import Ledger, Tx, events, runs, statuses, tables
from sayso.ledger.signals import EventSignal
from sayso.ledger.transaction import Where
from sayso.records import Event

IDLE_SECONDS = 1.0


async def stream(
    ledger: Ledger,
    run_id: str | None,
    after: int,
    *,
    follow: bool,
    where: Where = (),
    on_idle: Callable[[], Awaitable[None]] | None = None,
) -> AsyncGenerator[Event]:
    """Events past `after`, of one run or of all. Without `follow` it ends once the run has paused or ended.

    `where` narrows the stored events, not the text.
    """
    where = [*where, *([tables.events.c.run == run_id] if run_id else [])]

    def look(tx: Tx) -> tuple[EventSignal, bool]:
        stopped = run_id is not None and runs.status(tx, run_id) not in statuses.ACTIVE
        return EventSignal(tx.last_event(), "", "", None), stopped and not follow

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
            if not signals and on_idle:
                await on_idle()
            if not signals or any(isinstance(each, EventSignal) and each.type == "run" for each in signals):
                latest, stopped = await ledger.patiently(look)
                # Text that came during that read belongs before the events that it found.
                signals += [*watch.take_now(), latest]
