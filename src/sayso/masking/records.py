"""Says which fields of each record hold content, and masks those. Ids, names, times and statuses stay as they are."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from sayso import records
from sayso.errors import SaysoError
from sayso.masking.secrets import Secrets
from sayso.records import Call, Message, Pause, Reason, Record

R = TypeVar("R", bound=Record)

CONTENT: dict[type[Record], tuple[str, ...]] = {
    records.Action: ("args",),
    records.AllowedCommand: ("pattern",),
    records.Call: ("args", "said", "result", "message"),
    records.Evidence: ("record",),
    records.Failure: ("message",),
    records.Message: ("content",),
    records.Pause: ("facts", "request"),
    records.Reason: ("message", "detail"),
    records.Run: ("input", "output", "abort_note"),
    records.Thread: ("title", "context"),
    records.Vote: ("args", "message", "result", "note", "commands"),
}
_QUOTED = re.compile(r'"(?:[^"\\]|\\.){1,500}"')


def hide_record(record: R, secrets: Secrets) -> R:
    """A copy of the record, and of the records inside it, with all that is sensitive masked."""
    if isinstance(record, records.TextEvent):  # a piece of a secret cannot be recognised
        return record.model_copy(update={"text": ""})
    if (
        isinstance(record, Reason)
        and record.kind in ("cost", "interrupt")
        and not record.detail.get("unseen")
    ):
        return record  # they quote nothing from the call, and their figures are needed for a top-up
    if isinstance(record, Message):  # it may be stored before its calls are
        secrets = secrets.knowing([call.get("args") for call in record.tool_calls])
    if isinstance(record, Reason | Call):
        secrets = secrets.knowing_pieces(_quotations(record))

    content = next((CONTENT[kind] for kind in type(record).__mro__ if kind in CONTENT), ())
    fields = {
        name: secrets.hide(value) if name in content else _inner(value, secrets)
        for name, value in vars(record).items()
    }
    if isinstance(record, Message):
        fields["tool_calls"] = [call | {"args": secrets.hide(call.get("args"))} for call in record.tool_calls]
    if isinstance(record, Call) and record.late:
        fields["late"] = record.late | {"result": secrets.hide(record.late["result"])}
    if isinstance(record, Pause):
        fields["masked"] = any(fields[name] != value for name, value in vars(record).items())
    return record.model_copy(update=fields)


def hide_error(error: SaysoError, secrets: Secrets) -> SaysoError:
    """The refusal of an edit, which may quote the values that were put back into it."""
    secrets = secrets.knowing_pieces(quoted_in(error.message))
    fields = {name: secrets.hide(problem) for name, problem in error.fields.items()}
    message = secrets.hide(error.message)
    if (message, fields) == (error.message, error.fields):
        return error
    return type(error)(message, code=error.code, fields=fields)


def _inner(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, list):
        return [_inner(each, secrets) for each in value]
    return hide_record(value, secrets) if isinstance(value, Record) else value


def quoted_in(message: str) -> Iterator[str]:
    for quotation in _QUOTED.findall(message):
        with suppress(ValueError):
            yield json.loads(quotation).removesuffix("…")


def _quotations(record: Reason | Call) -> Iterator[str]:
    """What a reason or a denial quotes from a call, such as one command of a longer line."""
    yield from quoted_in(record.message or "")
    if isinstance(record, Reason) and record.kind != "custom":
        for part in record.detail.get("parts", ()):
            yield from (part["text"], *(pattern.rstrip("* ") for pattern in part.get("patterns", ())))
