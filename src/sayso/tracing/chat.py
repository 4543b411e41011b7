"""The span of a request to a model. It reads LangChain's messages, but does not import LangChain."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sayso.tools.results import as_text
from sayso.tracing import content, spans
from sayso.tracing.content import Masker

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The providers that the conventions call by another name than LangChain does."""
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def start(about: Mapping[str, Any]) -> "Span":
    """`about` is what a LangChain model tells its tracers about itself."""
    from opentelemetry.trace import SpanKind

    model, provider = about.get("ls_model_name"), about.get("ls_provider", "unknown")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.request.temperature": about.get("ls_temperature"),
        "gen_ai.request.max_tokens": about.get("ls_max_tokens"),
    }
    return spans.start(f"chat {model}" if model else "chat", attributes, kind=SpanKind.CLIENT)


def note_reply(span: "Span", reply: Any) -> None:
    about, usage = reply.response_metadata, reply.usage_metadata or {}
    read, written = usage.get("input_token_details", {}), usage.get("output_token_details", {})
    attributes = {
        "gen_ai.response.id": about.get("id"),
        "gen_ai.response.model": about.get("model_name") or about.get("model"),
        "gen_ai.response.finish_reasons": [reason] if (reason := _finish_reason(reply)) else None,
        "gen_ai.usage.input_tokens": usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": read.get("cache_read"),
        "gen_ai.usage.cache_creation.input_tokens": read.get("cache_creation"),
        "gen_ai.usage.reasoning.output_tokens": written.get("reasoning"),
    }
    span.set_attributes(spans.known(attributes))


def note_messages(span: "Span", sent: Sequence[Any], reply: Any, masker: Masker) -> None:
    messages = [*sent, reply]
    for message in messages:  # a call or a result can make a value sensitive that an earlier text has too
        _call_parts(message, masker)
    masked = [
        {"role": _ROLES.get(each.type) or getattr(each, "role", each.type), "parts": _parts(each, masker)}
        for each in messages
    ]
    content.add(span, "gen_ai.input.messages", masked[:-1])
    reason = _finish_reason(reply) or ("tool_call" if reply.tool_calls else "stop")
    content.add(span, "gen_ai.output.messages", [masked[-1] | {"finish_reason": reason}])


def _parts(message: Any, masker: Masker) -> list[dict[str, Any]]:
    """Images and a model's reasoning are left out."""
    text = "" if message.type == "tool" else str(message.text)
    said = [{"type": "text", "content": as_text(masker.hide_fields(text))}] if text else []
    return [*said, *_call_parts(message, masker)]


def _call_parts(message: Any, masker: Masker) -> list[dict[str, Any]]:
    if message.type == "tool":
        response = masker.hide_fields(str(message.text))
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": response}]
    return [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": masker.hide(call["args"])}
        for call in getattr(message, "tool_calls", ())
    ]


def _finish_reason(reply: Any) -> str | None:
    reasons = map(reply.response_metadata.get, ("finish_reason", "stop_reason", "done_reason"))
    return next((str(reason) for reason in reasons if reason), None)
