"""Works out where a stored decision was made, and so who changed what in a chain of edits.

An edit that needs more approvals opens a new pause, and a copy of the edit is stored there as the first
approval. A top-up copies approvals in the same way. A copy has the person and the time of its original.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from sayso.ledger import tables
from sayso.ledger.transaction import Tx

_pauses, _votes = tables.pauses.c, tables.decisions.c
_PAUSE_WITH_VOTE = (
    select(_pauses.shown, _pauses.supersedes)
    .join(tables.decisions, _votes.pause == _pauses.id)
    .where(_pauses.id == bindparam("pause"), _votes.by == bindparam("by"), _votes.at == bindparam("at"))
)


def origin_of(tx: Tx, vote: Mapping[str, Any], pause: Mapping[str, Any]) -> dict[str, Any]:
    """The fields `carried` and `before` of a `Vote`, given its row and the row of the pause that holds it."""
    made_on = pause
    while made_on["supersedes"] and (
        earlier := tx.rows(_PAUSE_WITH_VOTE, pause=made_on["supersedes"], by=vote["by"], at=vote["at"])
    ):
        made_on = earlier[0]
    is_edit = "args" in vote["content"]  # once its thread is erased, nothing says what an edit changed
    return {"carried": made_on is not pause, "before": made_on["shown"] if is_edit else None}
