import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Recorded:
    """The real SDK as this process's provider, which a test can take away and bring back."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._exporter, self._provider = (
            monkeypatch,
            InMemorySpanExporter(),
            TracerProvider(),
        )
        self._provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self._provider.get_tracer("test").start_as_current_span
        self.switch(True)

    def switch(self, on):
        self._monkeypatch.setattr(trace, "_TRACER_PROVIDER", self._provider if on else None)

    def named(self, start=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(start)]

    def traces(self, *starts):
        return {span.context.trace_id for span in self.named(starts or "")}

    def ancestors(self, start):
        by_id, [span], names = {each.context.span_id: each for each in self.named()}, self.named(start), []
        while span := span.parent and by_id.get(span.parent.span_id):
            names.append(span.name)
        return names

    def text(self):
        return "".join(span.to_json() for span in self.named())


@pytest.fixture
def recorded(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    return Recorded(monkeypatch)


@pytest.fixture
def otlp():
    """An OTLP receiver on loopback. Gives its address, and the spans that it gets, each with its service's name."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["content-length"]))
            )
            for batch in request.resource_spans:
                resource = {each.key: each.value.string_value for each in batch.resource.attributes}
                received.extend(
                    (resource["service.name"], it) for scope in batch.scope_spans for it in scope.spans
                )
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()
