"""The fields of a policy. They stand apart from `Policy` so that the code behind its methods can read them."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from sayso.policy.durations import Duration
from sayso.policy.functions import Function, name_of
from sayso.policy.names import Names
from sayso.policy.paths import in_home
from sayso.policy.prices import Price
from sayso.policy.rule import Rule
from sayso.policy.sensitive import Sensitive
from sayso.policy.table import Table, keyword
from sayso.policy.verdict import RECENT, Then


def _takes_call_and_state(function: Function) -> Function:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise ValueError(f"{name_of(function)} should take two parameters, (call, state).") from None
    return function


def _not_one_rule(rules: Any) -> Any:
    if isinstance(rules, Rule):  # pydantic would iterate over its fields
        raise ValueError("should be a list.")
    return rules


class Budget(Table):
    """What a thread may spend, workers included, before each further step needs approval."""

    tokens: int | None = Field(default=None, ge=0, le=10**15, strict=True)
    usd: float | None = Field(default=None, ge=0, le=10**9, strict=True)

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if self.tokens is None and self.usd is None:
            raise ValueError("sets no limit. Give tokens, usd or both.")
        return self


class PolicySettings(Table):
    default: Annotated[Then, BeforeValidator(keyword)] = "allow"
    """Applies only where no list and no rule matches."""
    allow: Names = ()
    ask: Names = ()
    deny: Names = ()
    idempotent: Names = ()
    """Tools that are safe to run again, unasked, when a crash leaves their outcome unknown."""
    timeout: Duration | None = None
    """How long a tool may run. Past that its outcome is unknown, or an error if the tool is `idempotent`."""
    timeouts: dict[str, Duration] = Field(default_factory=dict)
    """Limits for single tools, by name or glob, which come before `timeout`."""
    rules: Annotated[tuple[Rule, ...], BeforeValidator(_not_one_rule)] = ()
    budget: Budget | None = None
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model name, `provider:name` or glob. These come before the prices that genai-prices lists."""
    repeats: int | None = Field(default=None, ge=2, le=RECENT, strict=True)
    """Pause a call that is proposed this often, if the earlier ones all had the same result."""
    breakpoints: tuple[Annotated[Function, AfterValidator(_takes_call_and_state)], ...] = ()
    """Each `fn(call, state)` returns a reason to pause, or `None`."""
    sensitive: Sensitive | None = None
    """Arguments and patterns that are masked in all that leaves sayso."""
    max_steps: int = Field(default=100, ge=1, strict=True)
    """Model replies in one run, after which it fails."""
    folder: Path | None = Field(default=None, validate_default=True)
    """The project's folder, from which rules' `paths` start. By default it is the working folder."""

    @field_validator("folder")
    @classmethod
    def _is_absolute(cls, folder: Path | None, info: ValidationInfo) -> Path | None:
        if folder is None and not any(rule.paths for rule in info.data.get("rules", ())):
            return None
        return Path(in_home(str(folder or ""))).absolute()
