"""The spans of runs, agents, tools and pauses, named as OpenTelemetry's conventions for generative AI name them."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from sayso.errors import SaysoError
from sayso.records import Pause, Run
from sayso.tools.results import to_content, to_json
from sayso.tools.tool import Result, Unknown
from sayso.tracing import content
from sayso.tracing.content import Masker
from sayso.tracing.context import Carrier, carrier_of, context_of, context_of_run, current_span, is_on

if TYPE_CHECKING:
    from opentelemetry.trace import Span

MaybeSpan = AbstractContextManager["Span | None"]
"""Gives `None` in a process that does not trace."""

NO_SPAN = nullcontext()


class Call(Protocol):
    """What a span says of a stored call, or of an external one."""

    @property
    def id(self) -> str: ...
    @property
    def run(self) -> str: ...
    @property
    def thread(self) -> str: ...
    @property
    def name(self) -> str: ...


class ExternalCall(Call, Protocol):
    @property
    def trace(self) -> Carrier | None: ...
    @property
    def masker(self) -> Masker | None: ...


class NotAFailure(Exception):
    """An exception that only interrupts work, as a pause does. It does not mark a span as failed."""


def start(name: str, attributes: Mapping[str, Any], **options: Any) -> "Span":
    from opentelemetry import trace

    return trace.get_tracer("sayso").start_span(name, attributes=known(attributes), **options)


def known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value not in (None, [])}


@contextmanager
def inside(span: "Span") -> Iterator["Span"]:
    """Make the span the current one, and end it afterwards."""
    from opentelemetry import trace

    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except NotAFailure:
            raise
        except Exception as error:
            fail(span, error)
            raise


def fail(span: "Span", cause: BaseException | str) -> None:
    """Only the kind of an error is recorded, because its text may quote arguments or results."""
    from opentelemetry.trace import StatusCode

    if not isinstance(cause, str):
        cause = cause.code if isinstance(cause, SaysoError) else type(cause).__qualname__
    span.set_attribute("error.type", cause)
    span.set_status(StatusCode.ERROR)


def begin_run(run: Run, caller: "Span | None") -> tuple[Carrier | None, "Span | None"]:
    """What to store as the parent of the run's spans, and a span to end once the run is stored."""
    if not is_on():
        return carrier_of(caller) or None, None
    attributes = _about(run.id, run.thread) | {"gen_ai.agent.name": run.agent}
    span = start(f"run {run.agent}", attributes, context=context_of(carrier_of(caller)))
    return carrier_of(span) or None, span


def advance(run: Run, stored: Carrier | None) -> MaybeSpan:
    """The work of a run's agent, from its start or a decision until it pauses or ends."""
    if not is_on():
        return NO_SPAN
    return _agent(run.agent, _about(run.id, run.thread), context=context_of_run(run.id, stored))


def worker(call: Call) -> MaybeSpan:
    if not is_on():
        return NO_SPAN
    return _agent(call.name, _about(call.run, call.thread) | {"gen_ai.tool.call.id": call.id})


def _agent(name: str, about: dict[str, Any], **options: Any) -> MaybeSpan:
    attributes = about | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return inside(start(f"invoke_agent {name}", attributes, **options))


def tool(call: Call, args: Any, masker: Masker | None, **options: Any) -> MaybeSpan:
    if not is_on():
        return NO_SPAN
    attributes = _about(call.run, call.thread) | {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.type": "function",
    }
    span = start(f"execute_tool {call.name}", attributes, **options)
    if masker:
        content.add(span, "gen_ai.tool.call.arguments", masker.hide(args))
    return inside(span)


def external_tool(call: ExternalCall, args: Any) -> MaybeSpan:
    """A tool that its caller runs. The caller may have come back for it in another trace, so that one is linked."""
    if not is_on():
        return NO_SPAN
    from opentelemetry.trace import Link

    links = [Link(caller.get_span_context())] if (caller := current_span()) else []
    return tool(call, args, call.masker, context=context_of_run(call.run, call.trace), links=links)


def note_outcome(span: "Span | None", outcome: object, masker: Masker | None) -> None:
    """`outcome` may also be the function's own value. Without a `masker`, no content is added."""
    if span is None:
        return
    if isinstance(outcome, Unknown):
        fail(span, "unknown_outcome")
    elif isinstance(outcome, Result) and outcome.error:
        fail(span, "tool_error")
    elif masker:
        value = outcome.value if isinstance(outcome, Result) else to_json(outcome, keep_iterators=True)
        content.add(span, "gen_ai.tool.call.result", masker.hide_fields(_text_of(value)))


def _text_of(result: Any) -> str:
    """What a model would read of a result, without its images."""
    read = to_content(result)
    return read if isinstance(read, str) else "\n".join(each["text"] for each in read if "text" in each)


def closed_pause(pause: Pause, stored: Carrier | None, *, with_content: bool) -> None:
    """Record a pause, from its opening to its close. For its content to be added, it has to be masked already."""
    assert pause.closed_at
    is_decided = pause.status in ("decided", "superseded") and pause.decisions
    attributes = _about(pause.run, pause.thread) | {
        "gen_ai.tool.name": pause.shown.name,
        "gen_ai.tool.call.id": pause.call.id,
        "sayso.pause.id": pause.id,
        "sayso.pause.status": pause.status,
        "sayso.pause.reasons": [reason.kind for reason in pause.reasons],
        "sayso.pause.reviewers": pause.reviewers,
        "sayso.pause.wait": (pause.closed_at - pause.created_at).total_seconds(),
        "sayso.pause.decision": pause.decisions[-1].type if is_decided else None,
    }
    parent, opened = context_of_run(pause.run, stored), _nanoseconds(pause.created_at)
    span = start(f"pause {pause.shown.name}", attributes, context=parent, start_time=opened)
    if with_content:
        content.add(span, "gen_ai.tool.call.arguments", pause.shown.args)
        span.set_attribute("sayso.pause.messages", [reason.message for reason in pause.reasons])
    for vote in pause.decisions:
        if not vote.carried:
            said = {"type": vote.type, "by": vote.by, "message": vote.message if with_content else None}
            span.add_event("sayso.decision", known(said), _nanoseconds(vote.at))
    span.end(_nanoseconds(pause.closed_at))


def _about(run: str, thread: str) -> dict[str, Any]:
    return {"sayso.run.id": run, "gen_ai.conversation.id": thread}


def _nanoseconds(instant: datetime) -> int:
    return round(instant.timestamp() * 1e6) * 1_000
