"""Seeing to the runs that no caller is attending. No tool runs here."""

from datetime import UTC, datetime
from functools import partial

from sayso.gateway import tickets
from sayso.gateway.catalog import Catalog
from sayso.gateway.gateway import Gateway
from sayso.gateway.locks import Locks
from sayso.ledger import Ledger, Tx, runs
from sayso.ledger.calls import CallRow
from sayso.policy.names import matches
from sayso.tools.tool import Tool


async def sweep(gateway: Gateway, ledger: Ledger, locks: Locks, catalog: Catalog) -> None:
    """End the runs that are over or uncollected, and tell a person of each call whose gateway died with it."""

    def survey(tx: Tx) -> tuple[list[str], list[CallRow]]:
        found = [tickets.look(tx, id) for id in runs.active(tx, gateway.origin, [tickets.AGENT])]
        untidy = [run.id for run, call in found if tickets.is_untidy(tx, gateway, run, call)]
        return untidy, [call for _, call in found if call and call.status == "running"]

    untidy, running = await ledger.read(survey)
    for id in untidy:
        run, _ = await ledger.write(partial(tickets.tidy, gateway=gateway, id=id))
        if run.ended_at:
            locks.discard(id)
    for call in running:
        home = catalog.home(call.name)
        tool = home.tools[call.name] if home else None
        if not _awaits_its_retry(gateway, call, tool):
            async with locks.hold(call.run) as held:
                if held:
                    await ledger.write(partial(tickets.raise_doubt, id=call.run, tool=tool))


def _awaits_its_retry(gateway: Gateway, call: CallRow, tool: Tool | None) -> bool:
    """A tool declared idempotent runs again unasked, if its caller is back in time."""
    idempotent = gateway.policy.idempotent
    if datetime.now(UTC) >= (call.started_at or call.created_at) + gateway.collect_within:
        return False
    return matches(idempotent, tool) if tool else bool(idempotent)  # its server may not have started yet
