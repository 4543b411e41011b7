"""The options that filter runs, which every command that lists or exports runs shares."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.ledger.search import RunFilter
from sayso.policy.durations import as_duration
from sayso.records import DecisionType, RunStatus

if TYPE_CHECKING:
    from sayso.runtime import Runtime

_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "status": (RunStatus, "STATUS", "Only those with this status."),
    "agent": (str, "NAME", "Only this agent's."),
    "thread": (str, "ID", "Only this conversation's."),
    "tool": (str, "NAME", "Only those with a call of this tool or worker."),
    "decision": (DecisionType, "KIND", "Only those with this decision, such as edit or reject."),
    "decided_by": (str, "NAME", "Only those with a decision by this person."),
    "search": (str, "WORDS", "Only those that hold all of these words."),
    "since": (str, "WHEN", "Only those started since then: 2026-03-01 (UTC), 2026-03-01T14:30+01:00 or 7d."),
    "until": (str, "WHEN", "Only those started before this time, or by the end of this day."),
}


def filtered(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options in place of its parameter `wanted`, which gets them as one `RunFilter`."""

    @wraps(command)
    def with_options(*arguments: Any, **given: Any) -> Any:
        values = {name: given.pop(name) for name in _OPTIONS}
        values |= {name: moment_of(values[name]) for name in ("since", "until")}
        return command(*arguments, wanted=RunFilter.of(**values), **given)

    parameters: list[inspect.Parameter] = []
    for own in inspect.signature(command, eval_str=True).parameters.values():
        parameters += map(_option, _OPTIONS) if own.name == "wanted" else [own.replace(kind=own.KEYWORD_ONLY)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_options


async def with_whole_ids(runtime: "Runtime", wanted: RunFilter, run: str | None = None) -> RunFilter:
    """The filter, narrowed to `run` if one is given. Both that and the thread may be the start of an id."""
    thread = wanted.thread and await runtime.find("thread", wanted.thread)
    return replace(wanted, thread=thread, run=None if run is None else await runtime.find("run", run))


def _option(name: str) -> inspect.Parameter:
    kind, metavar, help = _OPTIONS[name]
    annotation: Any = Annotated[
        kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)
    ]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def moment_of(given: str | None) -> datetime | str | None:
    """A duration stands for that long ago."""
    try:
        return datetime.now(UTC) - as_duration(given) if given and not given.isdigit() else given
    except (ValueError, OverflowError):
        return given
