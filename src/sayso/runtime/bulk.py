"""Approves or rejects several pauses at one request. Each stays a decision of its own."""

from collections.abc import Awaitable, Callable, Sequence

from sayso import limits
from sayso.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.ledger import Ledger, pauses
from sayso.records import Approve, DecisionResult, Pause, Problem, Reject


async def decide_each(
    ids: Sequence[str],
    decision: Approve | Reject,
    read: Callable[[str], Awaitable[Pause]],
    decide: Callable[[str], Awaitable[Pause]],
) -> list[DecisionResult]:
    """Decide the pauses in order. One that is refused is reported, and does not stop the others."""
    check_request(ids, decision)
    results = []
    for id in ids:
        try:
            if "retry" in (await read(id)).choices:
                raise Invalid(
                    "This call may already have run, so it has to be decided on its own.", code="not_a_choice"
                )
            results.append(DecisionResult(id=id, pause=await decide(id)))
        except (Conflict, Forbidden, Invalid, NotFound) as error:
            results.append(DecisionResult(id=limits.mend(id), error=Problem(**error.to_json())))
    return results


async def read_pause(ledger: Ledger, id: str) -> Pause:
    """The pause without its evidence, which no decision needs."""
    return await ledger.read(lambda tx: pauses.get(tx, id))


def check_request(ids: Sequence[str], decision: Approve | Reject) -> None:
    if not isinstance(ids, list | tuple) or not all(isinstance(each, str) for each in ids):
        raise Invalid("Give a list of the ids of pauses.", fields={"pauses": "must be a list of ids"})
    if len(ids) > limits.PAUSES_AT_ONCE:
        problem = f"At most {limits.PAUSES_AT_ONCE} pauses can be decided together. Send fewer."
        raise Invalid(problem, code="too_large", fields={"pauses": problem})
    is_plain = isinstance(decision, Approve) and not (
        decision.remember or decision.commands or decision.top_up
    )
    if not (is_plain or isinstance(decision, Reject)):
        problem = "Several pauses can only be approved or rejected. Decide anything more on one pause."
        raise Invalid(problem, fields={"decision": problem})
