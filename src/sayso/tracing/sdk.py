"""Sets up OpenTelemetry's SDK for the `sayso` command, from the usual `OTEL_*` settings."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sayso.tracing.context import is_on

logger = logging.getLogger("sayso")

_is_command = False
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@contextmanager
def for_a_command() -> Iterator[None]:
    """Inside this block, `start` may set up the SDK. The last spans are sent when the block ends."""
    global _is_command
    _is_command = True
    try:
        yield
    finally:
        _is_command = False
        flush()


def start() -> None:
    """Set up the SDK if a command's settings name somewhere to send spans, and the process has no provider.

    This is called when a ledger opens. By then the user's agents have been imported, and may have set one.
    """
    if not _is_command or _setting("OTEL_SDK_DISABLED") == "true":
        return
    has_endpoint = _setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("OTEL_EXPORTER_OTLP_ENDPOINT")
    names = _setting("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if names == "none" or is_on():
        return
    try:
        _set_provider([name.strip() for name in names.split(",")])
    except ImportError:
        logger.warning('The OTEL_* settings ask for traces, which need `pip install "sayso[otel]"`.')
    except Exception as error:  # a fault in tracing must not keep anyone from deciding
        logger.warning("No traces are sent. Check the OTEL_* settings: %s", error)


def flush() -> None:
    """Send the spans that have ended. The SDK's own handler does not run if a signal kills the process."""
    if is_on():
        from opentelemetry import trace

        getattr(trace.get_tracer_provider(), "force_flush", bool)()


def _set_provider(exporters: list[str]) -> None:
    from opentelemetry import trace
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    named = OTELResourceDetector().detect().attributes.get("service.name")
    provider = TracerProvider(resource=Resource.create({"service.name": named or "sayso"}))
    for exporter in [_exporter(name) for name in exporters]:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)


def _exporter(name: str) -> Any:
    from importlib.metadata import entry_points

    if name == "otlp":
        protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
        if (protocol := protocol or "http/protobuf") not in _OTLP:
            raise ValueError(f'the protocol is "{protocol}", and has to be "http/protobuf" or "grpc".')
        name = _OTLP[protocol]
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        # Standard output belongs to the command's own result, or to the gateway's client.
        return found.load()(**{"out": sys.stderr} if name == "console" else {})
    raise ValueError(f'the exporter "{name}" is not installed.')


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
