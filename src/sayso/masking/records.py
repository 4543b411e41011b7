"""Says which fields of each record hold content, and masks those. Ids, names, times and statuses stay as they are."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from sayso import records
from sayso.errors import SaysoError
from sayso.masking.secrets import Secrets
from sayso.records import AllowedCommand, Call, Message, Pause, Reason, Record, Vote

R = TypeVar("R", bound=Record)

_CONTENT: dict[type[Record], tuple[str, ...]] = {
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
    if isinstance(record, Reason) and _quotes_nothing(record):
        return record
    if isinstance(record, Message):  # it may be stored before its calls are
        secrets = secrets.knowing([call.get("args") for call in record.tool_calls])
    secrets = secrets.knowing_pieces(_quotations(record))

    content = next((_CONTENT[kind] for kind in type(record).__mro__ if kind in _CONTENT), ())
    fields = {
        name: secrets.hide(value) if name in content else _inner(value, secrets)
        for name, value in vars(record).items()
    }
    if isinstance(record, Message):
        fields["tool_calls"] = [call | {"args": secrets.hide(call.get("args"))} for call in record.tool_calls]
    if isinstance(record, Call) and record.late:
        fields["late"] = record.late | {"result": secrets.hide(record.late["result"])}
    if isinstance(record, Reason) and (parts := _parts(record)):
        fields["detail"] = {"parts": [_hide_part(part, secrets) for part in parts]}
    if isinstance(record, Pause):
        fields["reasons"] = [_realigned(each, record.shown.args, secrets) for each in fields["reasons"]]
        fields["masked"] = any(fields[name] != value for name, value in vars(record).items())
    return record.model_copy(update=fields)


def hide_error(error: SaysoError, secrets: Secrets) -> SaysoError:
    """A refusal with masks. It may quote the values that were put back into a decision."""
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
    """The texts that `errors.quoted` has put into a message."""
    for quotation in _QUOTED.findall(message):
        with suppress(ValueError):
            yield json.loads(quotation).removesuffix("…")


def _quotations(record: Record) -> Iterator[str]:
    """What a record quotes from a call, such as one command of a longer line."""
    if isinstance(record, Reason | Call):
        yield from quoted_in(record.message or "")
    patterns = record.commands if isinstance(record, Vote) else []
    if isinstance(record, AllowedCommand):
        patterns = [record.pattern]
    if isinstance(record, Reason):
        yield from (part["text"] for part in _parts(record))
        patterns = [pattern for part in _parts(record) for pattern in part["patterns"]]
    yield from (pattern.rstrip("* ") for pattern in patterns)


def _quotes_nothing(reason: Reason) -> bool:
    """The figures of such a reason have to stay readable, because a top-up needs them."""
    return reason.kind in ("cost", "interrupt") and not reason.detail.get("unseen")


def _parts(reason: Reason) -> list[dict[str, Any]]:
    """The commands or paths that a rule matched, each with its range in an argument."""
    return [] if reason.kind == "custom" else reason.detail.get("parts", [])


def _hide_part(part: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    return part | {name: secrets.hide(part[name]) for name in ("text", "why", "patterns")}


def _realigned(reason: Reason, args: dict[str, Any], secrets: Secrets) -> Reason:
    """A card highlights the range of each part, which moves when a mask is longer or shorter than its value."""

    def moved(part: dict[str, Any]) -> dict[str, Any]:
        text = args.get(part["argument"])
        if isinstance(text, list) and part["index"] in range(len(text)):
            text = text[part["index"]]
        if not isinstance(text, str):
            return part
        start, end = secrets.range_once_masked(text, (part["argument"],), part["start"], part["end"])
        return part | {"start": start, "end": end}

    parts = list(map(moved, _parts(reason)))
    return reason.model_copy(update={"detail": {"parts": parts}}) if parts else reason
