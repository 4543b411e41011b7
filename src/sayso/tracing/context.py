"""Carries a trace's context to where Python would not: into the ledger, to another thread and over HTTP."""

import contextvars
import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

Carrier = dict[str, str]
"""A span as the W3C headers `traceparent` and `tracestate` name it. Baggage is left out, as it may be content."""

_API = "opentelemetry.trace"


@cache
def _api() -> ModuleType:
    """Every step asks for it several times, and an import statement would cost more than the question."""
    return import_module(_API)


def is_on() -> bool:
    """Whether this process has a tracer provider, and so records spans."""
    if _API not in sys.modules:
        return False
    trace = _api()
    return not isinstance(trace.get_tracer_provider(), (trace.ProxyTracerProvider, trace.NoOpTracerProvider))


def current_span() -> "Span | None":
    """The span that this code runs under. Even a process that records nothing may have its caller's."""
    if _API not in sys.modules:
        return None
    span: Span = _api().get_current_span()
    return span if span.get_span_context().is_valid else None


def carrier_of(span: "Span | None") -> Carrier:
    carrier: Carrier = {}
    if span:
        from opentelemetry.trace import set_span_in_context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier, set_span_in_context(span))
    return carrier


def context_of(carrier: Mapping[str, str]) -> "Context":
    """A context with the carrier's span and nothing else. It is empty if the carrier is malformed."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract(carrier)


def context_of_run(run: str, stored: Carrier | None) -> "Context":
    """The parent of a run's spans. A run that was started with no trace gets one that is derived from its id."""
    if stored:
        return context_of(stored)
    from opentelemetry import context, trace

    digest = hashlib.sha256(run.encode()).hexdigest()
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    sampled = (
        not sampler
        or sampler.should_sample(context.Context(), int(digest[:32], 16), "run").decision.is_sampled()
    )
    return context_of({"traceparent": f"00-{digest[:32]}-{digest[32:48]}-{sampled:02d}"})


@contextmanager
def under(carrier: Mapping[str, str]) -> Iterator[None]:
    """Work under the carrier's span, unless this code is under a span already."""
    if "traceparent" not in carrier or current_span():
        yield
        return
    from opentelemetry import context

    token = context.attach(context_of(carrier))
    try:
        yield
    finally:
        context.detach(token)


def only_the_span() -> contextvars.Context:
    """A context for another task or thread, which has the current span and nothing else of this one."""
    empty = contextvars.Context()
    if span := current_span():
        from opentelemetry import context, trace

        empty.run(context.attach, trace.set_span_in_context(span, context.Context()))
    return empty
