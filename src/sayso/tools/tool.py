"""The one shape that the gate sees, whatever a call is: a function, an MCP tool, a worker or a plan."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from sayso.records import CallKind, ToolInfo


@dataclass(frozen=True)
class Context:
    """What a tool gets through a parameter of this type. Neither the model nor a reviewer can set it."""

    context: Mapping[str, Any] = field(default_factory=dict)
    """The JSON that the application gave when it started the thread."""
    deps: Any = None
    """The live objects given to the `Runtime`."""
    call_id: str = ""
    """The same on every attempt at this call, so it serves as an idempotency key."""
    run: str = ""
    thread: str = ""


def is_context(annotation: Any) -> bool:
    """Whether a parameter of this type asks for the `Context`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(is_context(each) for each in get_args(annotation))
    return annotation is Context


@dataclass(frozen=True)
class Result:
    """What came of running a tool."""

    value: Any
    """Plain JSON within `limits.RESULT_SIZE`: what the record shows."""
    error: bool = False
    artifact: bytes | None = None
    """Whatever else the tool's caller needs again after a restart, in a form of its own choosing."""


@dataclass(frozen=True)
class Unknown:
    """A tool was started, and nobody can tell whether it took effect."""

    cause: str
    ask_if_unreviewed: bool = True
    """If false, only a call that a person approved waits for one. Any other ends, and the model is told."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    validate: Callable[[dict[str, Any]], dict[str, Any]]
    """Returns the arguments converted and with their defaults, as plain JSON that it would return unchanged,
    or raises `Invalid` with the fields at fault."""
    run: Callable[[dict[str, Any], Context], Awaitable[Result]]
    """Takes validated arguments. Only the gate calls it, and turns what it raises into a result."""
    kind: CallKind = "tool"
    server: str | None = None
    annotations: dict[str, Any] = field(default_factory=dict)
    refresh: Callable[[], Awaitable[None]] | None = None
    """Brings the mapping that holds this tool up to date, for one that can change. Never raises."""

    @property
    def info(self) -> ToolInfo:
        return ToolInfo(
            name=self.name,
            description=self.description,
            schema=self.schema,
            server=self.server,
            annotations=self.annotations,
        )
