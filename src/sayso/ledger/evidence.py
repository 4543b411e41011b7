"""Finds what a pause's agent was told about the things that its call names, and whether the call ran before.

It reads a bounded number of calls, so it costs no more on a long thread than on a short one.
"""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Text, bindparam, func, or_, select, type_coerce

from sayso.ledger import calls, subjects, tables
from sayso.ledger.subjects import JsonPath, Sighting
from sayso.ledger.transaction import Tx
from sayso.records import Evidence, Pause

RECORDS = 5
RECENT = 20
"""The latest calls, which are searched whole. Earlier ones are found through the index of `subjects`."""
VALUES = 20
"""Values of the paused call that are looked for."""
RESULT_SIZE = 1_000_000
"""Characters in the longest result that is searched."""
RECORD_SIZE = 4_000
"""Characters of a record, past which it is shortened."""
_CONTAINERS = 5_000
_MENTIONS = 50
"""With this many records for a value, one more that only mentions it is not looked at."""
_SHORT_NUMBER = 6
"""With fewer digits than this, the same number can well name an order and a customer."""

_calls = tables.calls.c
_RESULT = type_coerce(_calls.result, Text)
_PLACE = select(_calls.seq).where(_calls.id == bindparam("call")).scalar_subquery()
_RECENT = (
    select(_calls.id)
    .where(_calls.thread == bindparam("thread"), _calls.seq < _PLACE)
    .order_by(_calls.seq.desc())
    .limit(RECENT)
)
_TOLD = select(
    _calls.id, _calls.parent, _calls.name, _calls.args, _calls.ended_at, _RESULT.label("text")
).where(
    _calls.id == bindparam("id"),
    or_(_calls.status == "done", _calls.status == "answered"),
    _calls.ended_at <= bindparam("before"),
    func.length(_RESULT) <= RESULT_SIZE,
)
_TOOK_EFFECT = (
    select(_calls.id)
    .where(
        _calls.thread == bindparam("thread"),
        _calls.digest == bindparam("digest"),
        _calls.id != bindparam("call"),
        _calls.ended_at <= bindparam("before"),
        or_(_calls.status == "done", (_calls.status == "answered") & _calls.started_at.is_not(None)),
    )
    .order_by(_calls.seq.desc())
    .limit(RECENT)
)


class _Found(NamedTuple):
    sighting: Sighting
    call: dict[str, Any]
    age: int
    """0 for the latest of the results that were searched."""


def complete(tx: Tx, pause: Pause) -> Pause:
    """The pause with its `evidence` and `ran_before`."""
    if pause.call.kind not in ("tool", "worker"):
        return pause
    same = tx.rows(
        _TOOK_EFFECT,
        thread=pause.thread,
        digest=calls.digest(pause.shown.name, pause.shown.args),
        call=pause.call.id,
        before=pause.closed_at or tx.now,
    )
    evidence = list(islice(_evidence(tx, pause), RECORDS))
    return pause.model_copy(update={"evidence": evidence, "ran_before": [row["id"] for row in same]})


def _evidence(tx: Tx, pause: Pause) -> Iterator[Evidence]:
    named: dict[str, JsonPath] = {}
    for path, value in sorted(
        subjects.named_by(pause.shown.args), key=lambda each: not subjects.is_name(*each)
    ):
        if len(named) < VALUES:
            named.setdefault(value, path)
    found: dict[str, list[_Found]] = {}
    for age, call in enumerate(_results(tx, pause, list(named))):
        data = subjects.read(from_json(call["text"]), RESULT_SIZE)
        for each in subjects.sightings(call["args"], data, _CONTAINERS):
            if each.value not in named or (
                each.how == "mentioned" and len(found.get(each.value, ())) >= _MENTIONS
            ):
                continue
            if _fits(each, named[each.value], call, pause.shown.args):
                found.setdefault(each.value, []).append(_Found(each, call, age))

    ranked = []
    for value, sighted in found.items():
        # What the agent looked up by itself matters more than what it came across.
        ways = {each.sighting.how for each in sighted}
        weight = ("asked" not in ways, "about" not in ways, len(named[value]))
        for place, best in enumerate(_best(sighted)):
            ranked.append(((place, _is_collection(best.sighting.record), *weight, best.age), best))
    shown: list[str] = []
    for _, (sighting, call, _) in sorted(ranked, key=lambda pair: pair[0]):
        text = json.dumps(sighting.record, ensure_ascii=False)
        if not any(text in earlier for earlier in shown):
            whole = sighting.record if isinstance(sighting.record, dict) else {"result": sighting.record}
            record = _shortened(whole, RECORD_SIZE)
            shown.append(json.dumps(record, ensure_ascii=False))
            argument = ".".join(map(str, named[sighting.value]))
            yield Evidence(
                argument=argument, call=call["id"], name=call["name"], record=record, cut=record != whole
            )


def _results(tx: Tx, pause: Pause, values: list[str]) -> list[dict[str, Any]]:
    """The calls that might be about these values, and whose results the pause's agent had seen. Latest first."""
    call = pause.call
    ids = {row["id"] for row in tx.rows(_RECENT, thread=pause.thread, call=call.id)} if values else set()
    for value in values:
        ids.update(subjects.calls_about(tx, pause.thread, call.parent, value, call.created_at))
    rows = [row for id in ids for row in tx.rows(_TOLD, id=id, before=call.created_at)]
    seen = [row for row in rows if row["parent"] == call.parent]
    return sorted(seen, key=lambda row: (row["ended_at"], row["id"]), reverse=True)


def _fits(sighting: Sighting, argument: JsonPath, call: dict[str, Any], args: dict[str, Any]) -> bool:
    """Whether the value means the same in the result of `call` as in the paused call, which has `args`."""
    if sighting.how == "mentioned" and not subjects.is_name(argument, sighting.value):
        return False
    is_short = sighting.value.isdigit() and len(sighting.value) < _SHORT_NUMBER
    if (is_short or sighting.how == "asked") and _looked_elsewhere(call["args"], args, sighting.value):
        return False
    if not is_short or not (kind := subjects.kind_of(argument)):
        return True
    if own := subjects.kind_of(sighting.path):
        return not kind.isdisjoint(own)
    # A bare `id` gets its kind from where it stands, or from the request, such as a URL or a query.
    request = [call["name"], *(each for each in call["args"].values() if isinstance(each, str))]
    around = [sighting.path[:-1], *((each,) for each in request)]
    return any(not kind.isdisjoint(subjects.kind_of(each)) for each in around)


def _looked_elsewhere(earlier: dict[str, Any], args: dict[str, Any], value: str) -> bool:
    """Whether the calls differ in another name: issue 12 of another repository is another issue."""
    shared = [key for key in earlier.keys() & args.keys() if type(earlier[key]) in (str, int)]
    return any(
        subjects.is_name((key,), str(earlier[key]))
        and len({value.lower(), str(earlier[key]).lower(), str(args[key]).lower()}) == 3
        for key in shared
    )


def _is_collection(record: Any) -> bool:
    return isinstance(record, list) and any(isinstance(each, dict | list) for each in record)


def _best(sighted: list[_Found]) -> list[_Found]:
    """The latest record about one value, and an earlier one if it has fields that the latest lacks."""

    def order(each: _Found) -> tuple[bool, int, int]:
        record = each.sighting.record
        return not isinstance(record, dict), each.age, len(str(record))

    about = [each for each in sighted if each.sighting.how != "mentioned"]
    first, *rest = sorted(about or sighted, key=order)
    fuller = (
        each
        for each in rest
        if about and each.call["name"] != first.call["name"] and not _fields(each) <= _fields(first)
    )
    return [first, *islice(fuller, 1)]


def _fields(found: _Found) -> set[str]:
    record = found.sighting.record
    return set(record) if isinstance(record, dict) else {found.call["name"]}


def _shortened(value: Any, room: int) -> Any:
    """The value in about `room` characters. No field of an object takes more than half, so that others fit."""
    if len(json.dumps(value, ensure_ascii=False)) <= room or not isinstance(value, str | list | dict):
        return value
    if isinstance(value, str):
        return value[:room] + "…"
    kept: dict[Any, Any] = {}
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        room -= len(str(key))
        if room <= 0:
            break
        kept[key] = _shortened(each, max(room // 2, 80))
        room -= len(json.dumps(kept[key], ensure_ascii=False))
    return kept if isinstance(value, dict) else list(kept.values())
