"""Which columns the chain covers, and what an entry of the chain holds for them. This is part of the stored format.

A row's covered columns are divided into *parts*. The columns of a part are always written together, so a write can
be put on the chain without reading the rest of its row. A part is named after its first column, and is absent while
that column is NULL. So a new column can join as a new part, and the entries that exist stay valid.

Values are taken as the database stores them. A JSON column counts as its text and is never parsed, so no large
integer, float or escape in it can be rounded or spelled another way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from operator import itemgetter
from typing import Any

from pydantic_core import to_json
from sqlalchemy import LargeBinary, Table

from sayso.ledger import tables

Values = Mapping[str, Any]


class Part:
    def __init__(self, columns: str, *, is_content: bool, is_fixed: bool) -> None:
        self.columns = columns.split()
        self.name = self.columns[0]
        self._pick = itemgetter(*self.columns)
        self.is_content = is_content
        """`forget` erases it, so an entry holds only a salted digest of it."""
        self.is_fixed = is_fixed
        """It is written with its row, and never again."""

    def summary(self, stored: Values, salt: str, encode: Callable[[Any], bytes] = to_json) -> Any:
        """What an entry holds for this part of a row: a digest, or the values if they are short and no content.

        A digest is of canonical JSON. For lists of text and integers `to_json` gives just that, and is quicker.
        """
        if stored[self.name] is None:
            return None
        values = self._pick(stored)
        if self.is_content or self.is_fixed:
            return sha256(encode((salt if self.is_content else "", values))).hexdigest()
        return values


class Covered:
    """The covered columns of one table. Each string lists the columns of one part."""

    def __init__(
        self,
        table: Table,
        *,
        parent: str | None,
        fixed: str,
        fixed_content: str,
        changing: Iterable[str] = (),
        changing_content: Iterable[str] = (),
        is_finished: Callable[[Values], object],
    ) -> None:
        self.table = table
        self.noun = table.name.removeprefix("sayso_").removesuffix("s")
        self.parent = parent
        """The column that names the row to which a row belongs. It is also that row's noun."""
        self.is_finished = is_finished
        """Says, from the summaries of a row's parts, whether sayso will ever change the row again."""
        parts = [
            Part(fixed, is_content=False, is_fixed=True),
            Part(fixed_content, is_content=True, is_fixed=True),
            *(Part(each, is_content=False, is_fixed=False) for each in changing),
            *(Part(each, is_content=True, is_fixed=False) for each in changing_content),
        ]
        self.parts = {part.name: part for part in parts}
        self.columns = {"id", *(name for part in parts for name in part.columns)}.intersection(table.c.keys())
        self.empty = dict.fromkeys(self.columns)
        self._converters = {
            name: convert for name in self.columns if (convert := _CONVERTERS.get(type(table.c[name].type)))
        }

    def id_of(self, stored: Values) -> str:
        """A decision has no id of its own, so it goes by its pause, its time and its decider."""
        return str(stored["id"]) if "id" in self.table.c else "{pause} {at} {by}".format_map(stored)

    def as_stored(self, values: Values) -> dict[str, Any]:
        """Values that are being written, with the covered ones as the database will store them."""
        stored = dict(values)
        for name in self._converters.keys() & values.keys():
            if stored[name] is not None:
                stored[name] = self._converters[name](stored[name])
        return stored

    def as_read(self, row: Values) -> dict[str, Any]:
        """A row of `tables.as_stored`, with its binary columns in the form that `as_stored` gives them."""
        binary = (name for name, convert in self._converters.items() if convert is _hashed)
        return {**row, **{name: _hashed(row[name]) for name in binary if isinstance(row[name], bytes)}}


def _hashed(data: bytes) -> str:
    return sha256(data).hexdigest()


_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    tables.Json: tables.json_text,
    tables.Instant: tables.microseconds,
    LargeBinary: _hashed,
}

THREADS = Covered(
    tables.threads,
    parent=None,
    fixed="created_at agent started_by",
    fixed_content="title name context",
    changing=["top_up", "forgotten", "forgotten_at", "forgotten_by"],
    changing_content=["remembered", "secrets"],
    is_finished=lambda parts: parts.get("forgotten"),
)
RUNS = Covered(
    tables.runs,
    parent="thread",
    fixed="created_at thread agent started_by model external",
    fixed_content="request input",
    # Until it ends, a run's status only says whose turn it is. Leaving that out saves an entry for each advance.
    changing=["ended_at status", "aborted_by", "passed", "interrupt", "review_plan"],
    changing_content=["output", "error", "abort_note"],
    is_finished=lambda parts: parts.get("ended_at") and parts["ended_at"][1] != "failed",
)
CALLS = Covered(
    tables.calls,
    parent="run",
    fixed="created_at run thread kind parent path round",
    fixed_content="proposed said key given",
    # The name is content until the call starts. From then on `forget` keeps it, and the chain vouches for it.
    changing=["status", "pause", "policy", "started_at name", "ended_at"],
    changing_content=[
        "name",
        "args digest",
        "proposed_digest",
        "result",
        "artifact",
        "message",
        "late",
        "external",
    ],
    is_finished=lambda parts: parts.get("ended_at") and parts.get("status") != "unknown",
)
PAUSES = Covered(
    tables.pauses,
    parent="call",
    fixed="created_at run thread call owner supersedes expires_at choices reviews reason_kinds tool workers",
    fixed_content="shown reasons facts",
    changing=["status", "closed_at", "escalated groups"],
    is_finished=lambda parts: parts.get("closed_at"),
)
DECISIONS = Covered(
    tables.decisions,
    parent="pause",
    fixed="at pause type by via groups toggle_only",
    fixed_content="content",
    is_finished=lambda parts: True,
)
BY_TABLE = {each.table: each for each in (THREADS, RUNS, CALLS, PAUSES, DECISIONS)}
BY_NOUN = {each.noun: each for each in BY_TABLE.values()}

AFTER_THE_END = {"late", "external"}
"""The parts that can change in a finished row: a result that came late, and signs of life from a call's caller."""

_KEPT = {"name", "key", "reasons", "remembered"}


def left_after_erasure(covered: Covered, row: Values) -> Iterator[str]:
    """The columns of a stored row that hold content which `forget` would have erased."""
    for part in covered.parts.values():
        for name in part.columns if part.is_content else ():
            is_bare_action = name in ("proposed", "shown") and str(row[name]).endswith(',"args":{}}')
            if not (name in _KEPT or row[name] in (None, "", '""', "{}") or is_bare_action):
                yield name
