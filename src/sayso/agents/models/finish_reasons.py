"""Tells from a reply's finish reason whether the model finished it, or it was cut off, filtered or refused."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage

from sayso.agents.models.dialects import is_at_openai, is_under
from sayso.errors import quoted

CUT_OFF = "was cut off"
BLOCKED = "was refused or filtered"
BROKEN = "broke off"
UNKNOWN = "ended for a reason that sayso does not know"
NO_REASON = "it has no finish reason"

_FINISHED = {"stop", "end_turn", "stop_sequence", "tool_use", "tool_calls", "function_call", "completed"}
_UNFINISHED = {
    CUT_OFF: {
        "max_tokens", "model_context_window_exceeded", "pause_turn", "compaction",  # Anthropic
        "length", "max_output_tokens", "max_messages", "reasoning_deadline_exceeded",  # OpenAI; Ollama's `length`
        "continuation", "too_many_tool_calls",  # Gemini, which has `max_tokens` too
    },
    BLOCKED: {
        "refusal", "content_filter",  # Anthropic and OpenAI; the rest are Gemini's
        "safety", "recitation", "language", "blocklist", "prohibited_content", "spii", "escalation", "model_armor",
        "pup_limited_disabled", "image_safety", "image_prohibited_content", "image_recitation",
    },
    BROKEN: {
        "schema_enforcement_failed", "server_timeout",  # Anthropic
        "incomplete", "steered", "failed", "cancelled", "queued", "in_progress",  # OpenAI's Responses
        "malformed_function_call", "malformed_response", "unexpected_tool_call", "missing_thought_signature",
        "other", "image_other", "no_image", "finish_reason_unspecified",  # Gemini
        "load", "unload", "error",  # Ollama; LangChain's word for a failure
    },
}  # fmt: skip
_KINDS = {reason: kind for kind, reasons in _UNFINISHED.items() for reason in reasons}
_FIELDS = ("finish_reason", "stop_reason", "done_reason", "status")
_WAY_OUT = {
    CUT_OFF: "Raise the model's limit on output tokens if that is the cause, and resume the run to ask again.",
    BLOCKED: "Resume the run to ask again, or start another with other words or another model.",
}


@dataclass(frozen=True)
class Unfinished:
    kind: str
    reason: str
    """As the provider gave it."""

    def explain(self, model: str) -> str:
        way_out = _WAY_OUT.get(self.kind, "Resume the run to ask again.")
        return f"The reply of the model {quoted(model)} {self.kind} ({self.reason}), so it was not used. {way_out}"


def unfinished(
    reply: AIMessage, client: str = "", settings: Mapping[str, Any] | None = None
) -> Unfinished | None:
    """Why the reply is not a whole one, or `None` if it is.

    `client` is the name of the LangChain class that got it, and `settings` are its fields. They tell whether the
    reply is from a provider's own service, where a reason that is unknown or missing is no success.
    """
    about = reply.response_metadata
    if blocked := (about.get("prompt_feedback") or {}).get("block_reason"):
        return Unfinished(BLOCKED, f"the prompt was blocked: {said_once(blocked)}")
    # OpenAI ends a refusal with an ordinary `stop` or `completed`.
    normalized = about.get("normalized_finish_reason")
    refused = "refusal" if reply.additional_kwargs.get("refusal") else None
    detail = (about.get("incomplete_details") or {}).get("reason")
    given = [said_once(each) for each in (refused, detail, *map(about.get, _FIELDS)) if each]
    for reason in given:
        if kind := _KINDS.get(reason.lower()):
            return Unfinished(kind, reason)
    if normalized == "refusal":
        return Unfinished(BLOCKED, normalized)
    if normalized in ("stop", "tool_call") or (given and given[0].lower() in _FINISHED):
        return None
    if not client or not _is_own_service(client, settings or {}, about if given else {}):
        return None
    return Unfinished(UNKNOWN, given[0]) if given else Unfinished(BROKEN, NO_REASON)


def filled_context(reply: AIMessage, problem: Unfinished, client: object) -> bool:
    """Whether the reply was cut off because the request had left it too little of the model's context."""
    is_llama_cpp = re.match(r"b[0-9]+-", str(reply.response_metadata.get("system_fingerprint")))
    if is_llama_cpp and problem.reason == "length":  # which it also says at `max_tokens`
        usage: Mapping[str, Any] = reply.usage_metadata or {}
        most = getattr(client, "max_tokens", None) or usage.get("input_tokens", 0)
        return bool(usage.get("output_tokens", 0) < most)
    return problem.reason == "model_context_window_exceeded"


def said_once(reason: Any) -> str:
    """Some servers end a stream with the same word twice, and LangChain joins the two."""
    return re.sub(r"^(.+?)\1+$", r"\1", str(getattr(reason, "name", reason))[:100])


def _is_own_service(client: str, settings: Mapping[str, Any], about: Mapping[str, Any]) -> bool:
    """Many servers speak OpenAI's or Anthropic's protocol with reasons of their own. A proxy may serve Claude."""
    if client == "ChatOpenAI":
        return is_at_openai(settings)
    if client == "ChatAnthropic":
        url = settings.get("anthropic_api_url")
        return not url or is_under(url, "anthropic.com") or "claude" in settings.get("model", "")
    if client in ("AzureChatOpenAI", "ChatGoogleGenerativeAI", "ChatOllama"):
        return True
    # For a subclass or a wrapper, only the reply can tell. Other vendors' clients call themselves "openai" too.
    provider, model = about.get("model_provider"), str(about.get("model_name"))
    return provider in ("anthropic", "google_genai", "ollama") or (
        provider == "openai" and model.startswith("gpt-")
    )
