"""Keeps notes for the record from those who may not read them, such as the customer whom a run serves."""

from typing import Any, TypeVar, cast

from sayso.records import Record, Run, Vote
from sayso.server.scope import AccessScope

T = TypeVar("T")


def withhold_notes(value: T, scope: AccessScope) -> T:
    """A record or a list of records as this reader may see it. Everyone may read the notes that they wrote."""
    return value if scope.reads_notes else cast(T, _with_only_notes_by(scope.who.name, value))


def _with_only_notes_by(author: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_with_only_notes_by(author, each) for each in value]
    if not isinstance(value, Record):
        return value
    fields = {name: _with_only_notes_by(author, each) for name, each in vars(value).items()}
    if isinstance(value, Vote) and value.by != author:
        fields["note"] = None
    if isinstance(value, Run) and value.aborted_by != author:
        fields["abort_note"] = None
    return value.model_copy(update=fields)
