"""Changes what an unfinished run pauses at. The gate reads the switches from the ledger for each new call."""

from collections.abc import Callable, Sequence
from typing import Any

from sayso.errors import Conflict, Invalid
from sayso.ledger import Tx, runs, tables
from sayso.records import AgentInfo
from sayso.runtime import allowances, starting


def switch(
    tx: Tx,
    run_id: str,
    interrupt: bool | Sequence[str] | None,
    review_plan: bool | None,
    info: Callable[[str], AgentInfo],
) -> None:
    """`None` leaves a switch as it is. Only a list of names needs the agent's `info`, to be checked against."""
    run = runs.lock(tx, run_id)
    if run.external:
        raise Invalid(f"Run {run.id} is one call of an external agent, and has no switches.", code="external")
    if run.status in ("done", "aborted") or tx.get(tables.threads, run.thread)["last_run"] != run.id:
        raise Conflict(f"Run {run.id} has ended. Set the switches when you start the next.", code="ended")
    if not isinstance(review_plan, bool | None):
        raise Invalid("review_plan must be true or false.", fields={"review_plan": "must be true or false"})
    values: dict[str, Any] = {"interrupt": interrupt, "review_plan": review_plan}
    if not isinstance(interrupt, bool | None):
        agent = info(run.agent)
        names = values["interrupt"] = starting.toggle(interrupt, agent)
        if isinstance(names, list):
            allowances.withdraw_ticked(tx, run.thread, names, starting.tools_and_workers(agent))
    if changes := {name: value for name, value in values.items() if value is not None}:
        tx.update(tables.runs, run.id, changes)
