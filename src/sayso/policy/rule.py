"""A rule: which calls it is about, what it looks up, when it holds, and who then has to agree."""

import re
from datetime import timedelta
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from sayso.errors import quoted, suggest
from sayso.policy.expression import compiled
from sayso.policy.functions import Function, parameters
from sayso.policy.names import Names
from sayso.policy.table import Table
from sayso.records import Review, Usage

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?) *"
_LONGEST = timedelta(days=3650)


class Rule(Table):
    """If a call is to `tool` and `when` holds, `then` applies. A rule that cannot be evaluated pauses.

    `facts`, and `when` as a function, may be sync or async. Their parameters are filled by name: any of the
    tool's arguments, or `args`, `call`, `context`, `facts`, `state`, `usage`; or by the type `sayso.Context`.
    """

    tool: Names = Field(default=("*",), min_length=1)
    facts: Function | None = None
    """Looks up what the reviewer needs to know, as a dict. It is called again just before the call starts."""
    when: str | Function | None = None
    """CEL over `args`, `facts`, `context` and `usage`, or a function that returns a bool."""
    then: Literal["allow", "ask", "deny"] = "ask"
    reason: str | None = None
    reviewers: Names = ()
    """Only members of these groups decide, and never whoever started the run."""
    approvals: int = Field(default=1, ge=1, le=100, strict=True)
    expires_after: timedelta | None = None

    def __init__(
        self,
        tool: str | list[str] | tuple[str, ...] = "*",
        *,
        facts: Function | None = None,
        when: str | Function | None = None,
        then: Literal["allow", "ask", "deny"] = "ask",
        reason: str | None = None,
        reviewers: str | list[str] | tuple[str, ...] = (),
        approvals: int = 1,
        expires_after: str | float | timedelta | None = None,
        **unknown: Any,
    ) -> None:
        super().__init__(
            tool=tool, facts=facts, when=when, then=then, reason=reason,
            reviewers=reviewers, approvals=approvals, expires_after=expires_after, **unknown,
        )  # fmt: skip

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def review(self) -> Review | None:
        """Who has to agree, if it takes more than any one person."""
        if self.reviewers or self.approvals > 1:
            return Review(reviewers=self.reviewers, approvals=self.approvals)
        return None

    @field_validator("when", mode="before")
    @classmethod
    def _can_be_evaluated(cls, when: Any, info: ValidationInfo) -> Any:
        if isinstance(when, str):
            reads = compiled(when).reads
            for field in reads.get("usage", set()) - Usage.model_fields.keys():
                raise ValueError(f"usage has no field {quoted(field)}.{suggest(field, Usage.model_fields)}")
        elif callable(when):
            reads = {each.name: set() for each in parameters(when)}
        elif when is None:
            return None
        else:
            raise ValueError('should be CEL in a string, such as "args.amount > 100", or a function.')
        if "facts" in reads and "facts" in info.data and info.data["facts"] is None:
            raise ValueError("reads facts, but this rule looks up none. Give it a facts function.")
        return when

    @field_validator("facts")
    @classmethod
    def _has_a_signature(cls, facts: Function | None) -> Function | None:
        if facts is not None:
            parameters(facts)
        return facts

    @field_validator("expires_after", mode="before")
    @classmethod
    def _as_duration(cls, given: Any) -> timedelta | None:
        if given is None:
            return None
        if isinstance(given, timedelta):
            seconds = given.total_seconds()
        elif isinstance(given, str) and re.fullmatch(f"(?:{_SPAN})+", text := given.strip().lower()):
            seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_SPAN, text))
        elif type(given) in (int, float):
            seconds = given
        else:
            raise ValueError(f'{quoted(given)} is not a duration. Write it as "90s", "15m", "1h30m" or "2d".')
        if not 0 < seconds <= _LONGEST.total_seconds():
            raise ValueError(f"should be more than 0 and at most {_LONGEST.days:,} days.")
        return timedelta(seconds=seconds)

    @field_validator("reviewers", "approvals", "expires_after")
    @classmethod
    def _only_where_it_asks(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("then", "ask") != "ask" and value not in ((), 1, None):
            raise ValueError('has no effect unless then = "ask". Remove it, or change then.')
        return value
