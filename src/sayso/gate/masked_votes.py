"""Puts the real values back into a vote that repeats masked text. `masking/edits.py` does so for an edit."""

from sayso.ledger import Tx, secrets
from sayso.masking.edits import Unmasking
from sayso.masking.records import hide_record
from sayso.masking.secrets import Secrets
from sayso.policy.allowances import offered_patterns
from sayso.records import Pause, Vote


def secrets_for(tx: Tx, pause: Pause, vote: Vote) -> Secrets | None:
    """The thread's secrets, if the vote has content. Most votes have none, which saves a read."""
    has_content = vote.commands or vote.type in ("edit", "respond")
    return secrets.of_thread(tx, pause.thread) if has_content else None


def unmasked(vote: Vote, pause: Pause, known: Secrets) -> Vote:
    """A pattern to allow is offered with masks, and an earlier answer to agree with is shown with them."""
    if vote.commands:
        offered = [pattern for choices in offered_patterns(pause) for pattern in choices]
        known = known.knowing_pieces(pattern.rstrip("* ") for pattern in offered)
        restored = Unmasking({"commands": offered}, known).restore({"commands": vote.commands})
        return vote.model_copy(update=restored)
    for earlier in pause.decisions:
        if earlier.type == vote.type == "respond" and hide_record(earlier, known).result == vote.result:
            return vote.model_copy(update={"result": earlier.result})
    return vote
