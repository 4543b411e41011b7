"""What `sayso ledger verify` and `sayso ledger entries` print."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from sayso.errors import quoted
from sayso.ledger import tables
from sayso.ledger.seals import Seal
from sayso.ledger.verification import Verification
from sayso.terminal.text import counted, literal, moment, one_line

_NOT_SHOWN = ("at", "kind", "seq", "digest", "rows", "heads", "nonce")


def as_json(result: Verification, seal: Seal | None, is_trusted: bool) -> dict[str, Any]:
    about_seal = seal and {"at": seal.at, "signer": seal.signer, "signer_checked": is_trusted}
    fields: dict[str, Any] = to_jsonable_python(asdict(result), exclude={"summary"})
    return {"ok": not result.found, **fields, "seal": about_seal}


def describe(result: Verification, seal: Seal | None, is_trusted: bool) -> str:
    lines = list(_findings(result) if result.found else _proof(result, seal))
    if seal and is_trusted:
        lines.append(f"The seal was signed by the expected key, {seal.signer}.")
    elif seal:
        lines.append(
            f"The seal's signer, {seal.signer}, is not known here. Name the key you expect with --signer."
        )
    if result.removals:
        lines += ["", *_removals(result)]
    return "\n".join(lines)


def _findings(result: Verification) -> Iterator[str]:
    yield f"The ledger was altered. {counted(result.found, 'finding')}:"
    yield from (f"  {one_line(each.message, 1_000)}" for each in result.findings)
    if more := result.found - len(result.findings):
        yield f"  and {more:,} more."


def _proof(result: Verification, seal: Seal | None) -> Iterator[str]:
    gone = f", of which {result.erased:,} erased" if result.erased else ""
    gone += f", and {result.pruned:,} more that were pruned" if result.pruned else ""
    if result.removals:
        yield f"Warning: since the seal, someone has erased or pruned {counted(len(result.removals), 'thread')}."
    yield f"The ledger verifies: {counted(result.threads, 'thread')}{gone}."
    if result.vouches_from:
        yield (
            f"The chain vouches from {moment(result.vouches_from)}, when the ledger was migrated with "
            f"{counted(result.adopted, 'thread')}. A change that was made before then cannot be found."
        )
    else:
        yield "The chain vouches for each thread from its start."
    if seal is None:
        yield "No seal was given, so a rebuilt chain or a rollback would not show. --against names one."
    else:
        what = "Apart from the removals, nothing" if result.removals else "Nothing"
        yield f"{what} that was on record at the seal of {moment(datetime.fromisoformat(seal.at))} has been altered."


def _removals(result: Verification) -> Iterator[str]:
    yield "Removed since the seal:"
    for each in result.removals:
        who = f" by {quoted(each.by)}" if each.by else ""
        yield f"  Thread {one_line(each.thread)} was {each.kind} at {moment(each.at)}{who}."
    yield "Whoever can write to the ledger can do this, under any name. Make sure that each removal was meant."


def describe_entry(entry: Mapping[str, Any]) -> str:
    """An entry's time and kind, and a line for each row: the columns written, with the values that say most."""
    facts = {name: value for name, value in entry.items() if name not in _NOT_SHOWN}
    lines = [" ".join([moment(tables.instant(entry["at"])), one_line(entry["kind"]), *_pairs(facts)])]
    for noun, id, parts in entry.get("rows", ()):
        verb = "added" if "in" in parts else f"wrote {', '.join(parts)} of"
        telling = {name: parts[name] for name in ("status", "policy") if parts.get(name)}
        lines.append(" ".join(["  " + one_line(f"{verb} {noun} {id}"), *_pairs(telling)]))
    return "\n".join(lines)


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{one_line(name)}={literal(value)}" for name, value in values.items()]
