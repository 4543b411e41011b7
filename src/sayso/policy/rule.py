"""A rule: which calls it is about, what it looks up, when it holds, and who then has to agree."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from sayso.errors import quoted, suggest
from sayso.policy.durations import Duration
from sayso.policy.expression import compiled
from sayso.policy.functions import Function, name_of, parameters
from sayso.policy.names import Names
from sayso.policy.paths import check_path_pattern
from sayso.policy.table import Table, keyword
from sayso.policy.verdict import Then
from sayso.records import Escalation, Review, Usage


class Escalate(Table):
    """What happens once a rule's pause has waited for `after`."""

    after: Duration
    tell: Names = ()
    """Groups that are told of the pause, and can see it from then on."""
    reviewers: Names = ()
    """Groups that are told too, and may also decide it."""


class Rule(Table):
    """If a call is to `tool`, matches `commands` and `paths`, and `when` holds, `then` applies.

    A rule that cannot be evaluated pauses the call.

    `facts`, and `when` as a function, may be sync or async. Their parameters are filled by name: any of the
    tool's arguments, or `args`, `call`, `context`, `facts`, `state`, `usage`; or by the type `sayso.Context`.
    """

    tool: Names = Field(default=("*",), min_length=1)
    commands: Names = ()
    """Patterns such as "git log *", for the commands in a line of shell. A leading `!` makes an exception."""
    paths: Names = ()
    """Patterns such as "src/**", for the files that a call or its commands name."""
    argument: str | None = Field(default=None, min_length=1)
    """The argument that holds the line or, for a rule with `paths` alone, the path."""
    facts: Function | None = None
    """Looks up what the reviewer needs to know, as a dict. It is called again just before the call starts."""
    when: str | Function | None = None
    """CEL over `args`, `facts`, `context` and `usage`, or a function that returns a bool."""
    then: Annotated[Then, BeforeValidator(keyword)] = "ask"
    reason: str | None = None
    reviewers: Names = ()
    """Only members of these groups decide, and never whoever started the run."""
    approvals: int = Field(default=1, ge=1, le=100, strict=True)
    expires_after: Duration | None = None
    escalate: Escalate | None = None
    """As in `{"after": "1h", "tell": ["oncall"], "reviewers": ["managers"]}`."""
    remember: bool = Field(default=True, strict=True)
    """If false, the rule still asks after a reviewer has allowed the tool or the command for the thread."""

    def __init__(
        self,
        tool: str | list[str] | tuple[str, ...] = "*",
        *,
        commands: str | list[str] | tuple[str, ...] | None = None,
        paths: str | list[str] | tuple[str, ...] | None = None,
        argument: str | None = None,
        facts: Function | None = None,
        when: str | Function | None = None,
        then: Then = "ask",
        reason: str | None = None,
        reviewers: str | list[str] | tuple[str, ...] = (),
        approvals: int = 1,
        expires_after: str | float | timedelta | None = None,
        escalate: Mapping[str, Any] | None = None,
        remember: bool = True,
        **unknown: Any,
    ) -> None:
        given = {"commands": commands, "paths": paths}
        patterns = {name: each for name, each in given.items() if each is not None}
        super().__init__(
            tool=tool, argument=argument, facts=facts, when=when, then=then, reason=reason, **patterns,
            reviewers=reviewers, approvals=approvals, expires_after=expires_after, escalate=escalate,
            remember=remember, **unknown,
        )  # fmt: skip

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def review(self) -> Review | None:
        """Who has to agree, if it takes more than any one person, and what happens if they take too long."""
        escalation = None
        if step := self.escalate:
            escalation = Escalation(
                after=step.after.total_seconds(), tell=step.tell, reviewers=step.reviewers
            )
        if self.reviewers or self.approvals > 1 or escalation:
            return Review(reviewers=self.reviewers, approvals=self.approvals, escalation=escalation)
        return None

    @property
    def needs_facts(self) -> bool:
        """Whether the condition reads the facts, so that it cannot be evaluated without them."""
        return self.when is not None and "facts" in _reads(self.when)

    @field_validator("commands", "paths")
    @classmethod
    def _are_patterns(cls, patterns: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        # An empty list would otherwise read as no list, and the rule would match every call.
        if all(each.startswith("!") for each in patterns):
            raise ValueError(
                'needs a pattern that is no exception, such as "*" for any command or "**" for any file.'
            )
        from sayso.policy.commands import pattern_words  # here, as in `match_rules`

        check = pattern_words if info.field_name == "commands" else check_path_pattern
        for pattern in patterns:
            check(pattern.removeprefix("!"))
        return patterns

    @field_validator("argument")
    @classmethod
    def _goes_with_patterns(cls, argument: str | None, info: ValidationInfo) -> str | None:
        if argument and info.data.get("commands") == info.data.get("paths") == ():
            raise ValueError("has no effect without commands or paths.")
        return argument

    @field_validator("when", mode="before")
    @classmethod
    def _can_be_evaluated(cls, when: Any, info: ValidationInfo) -> Any:
        if when is None:
            return None
        if not isinstance(when, str) and not callable(when):
            raise ValueError('should be CEL in a string, such as "args.amount > 100", or a function.')
        reads = _reads(when)
        for field in reads.get("usage", set()) - Usage.model_fields.keys():
            raise ValueError(f"usage has no field {quoted(field)}.{suggest(field, Usage.model_fields)}")
        if "facts" in reads and "facts" in info.data and info.data["facts"] is None:
            raise ValueError("reads facts, but this rule looks up none. Give it a facts function.")
        return when

    @field_validator("facts")
    @classmethod
    def _has_a_signature(cls, facts: Function | None) -> Function | None:
        if facts is not None:
            parameters(facts)
        return facts

    @field_validator("escalate")
    @classmethod
    def _has_an_effect(cls, escalate: Escalate | None, info: ValidationInfo) -> Escalate | None:
        if escalate is None:
            return None
        if not (escalate.tell or escalate.reviewers):
            raise ValueError("names nobody. Give tell, reviewers or both.")
        if escalate.reviewers and info.data.get("reviewers") == ():
            raise ValueError(
                "adds reviewers, but anyone may decide already. Give the rule reviewers, or use tell."
            )
        if escalate.after >= (info.data.get("expires_after") or timedelta.max):
            raise ValueError(
                "comes too late, as the pause has expired by then. Make after less than expires_after."
            )
        return escalate

    @field_validator("reviewers", "approvals", "expires_after", "escalate", "remember")
    @classmethod
    def _only_where_it_asks(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("then", "ask") != "ask" and value != cls.model_fields[str(info.field_name)].default:
            raise ValueError('has no effect unless then = "ask". Remove it, or change then.')
        return value


def has_patterns(rule: Rule) -> bool:
    return bool(rule.commands or rule.paths)


def can_be_lifted(rule: Rule) -> bool:
    """Whether the rule stops asking once a reviewer has allowed the tool or the command for the thread."""
    return rule.then == "ask" and rule.remember and not rule.reviewers and rule.approvals == 1


def condition(rule: Rule) -> str:
    """A rule's `when` as one line of text, which is empty if it has none."""
    return f"{name_of(rule.when)} holds" if callable(rule.when) else " ".join((rule.when or "").split())


def _reads(when: str | Function) -> dict[str, set[str]]:
    return compiled(when).reads if isinstance(when, str) else {each.name: set() for each in parameters(when)}
