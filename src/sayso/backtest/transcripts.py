"""Reads JSON Lines of conversations in OpenAI's chat format, one line at a time."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from sayso.backtest.recording import Recording, Step
from sayso.errors import Invalid
from sayso.limits import CONTEXT_SIZE, check_json, mend, odd_character
from sayso.policy import Price
from sayso.policy.prices import measure
from sayso.policy.table import keyword
from sayso.records import Action, Call
from sayso.tools.schema import check_shape

LINE_SIZE = 100_000_000
"""Bytes in one line."""

_UNDATED = datetime.fromtimestamp(0, UTC)


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: Any = None
    function: _Function


class _Usage(BaseModel):
    """OpenAI's counts, under the names that LangChain gives them."""

    input_tokens: int | None = Field(None, alias="prompt_tokens")
    output_tokens: int | None = Field(None, alias="completion_tokens")
    total_tokens: int | None = None
    cache_read: int | None = Field(None, validation_alias=AliasPath("prompt_tokens_details", "cached_tokens"))


class _Message(BaseModel):
    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool", "function"],
        BeforeValidator(keyword),
    ]
    content: Any = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: Any = None
    model: str | None = None
    usage: _Usage | None = None


class _Transcript(BaseModel):
    messages: list[_Message]
    model: str | None = None
    context: dict[str, Any] | None = None


def read_transcripts(file: BinaryIO, name: str, prices: Mapping[str, Price]) -> Iterator[Recording]:
    """Each line of the file as a run. A bad one raises `Invalid`, which names the file and the line."""
    for number, line in enumerate(iter(partial(file.readline, LINE_SIZE + 1), b""), 1):
        where = f"line {number}"
        try:
            if transcript := _parse(line):
                yield Recording(where, _steps(transcript, prices), transcript.context or {})
        except Invalid as error:
            message = f"{name}, {where}: {error.message}"
            raise Invalid(message, code=error.code, fields={where: error.message}) from None


def _parse(line: bytes) -> _Transcript | None:
    shape = 'Each line holds one whole run, as {"messages": […]} in OpenAI\'s chat format.'
    if len(line) > LINE_SIZE:
        raise Invalid(f"it is over the limit of {LINE_SIZE:,} bytes. {shape}", code="too_large")
    try:
        text = line.decode("utf-8-sig").strip()
        if not text:
            return None
        transcript = _Transcript.model_validate(json.loads(text))
    except UnicodeDecodeError:
        raise Invalid("it is not UTF-8. Save the file as UTF-8, uncompressed.") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = "should be an object" if first["type"] == "model_type" else first["msg"]
        raise Invalid(f"{'.'.join(map(str, first['loc'])) or 'the line'}: {problem}. {shape}") from None
    except json.JSONDecodeError as error:
        if text in ("[", "{", "[{"):
            raise Invalid(f"its JSON goes on over several lines. {shape} `jq -c` writes that form.") from None
        place = f"column {error.colno}{odd_character(text, error)}"
        raise Invalid(f"it is not JSON ({error.msg}, {place}). {shape}") from None
    except (RecursionError, ValueError):
        raise Invalid("it is nested too deeply, or holds too long a number.", code="too_large") from None
    check_json(transcript.context, "context", CONTEXT_SIZE)
    return transcript


def _steps(transcript: _Transcript, prices: Mapping[str, Price]) -> list[Step]:
    steps: list[Step] = []
    # Models reuse ids, so a result is matched only against the latest reply's calls that still lack one.
    unanswered: list[tuple[Any, int | None]] = []
    opens = True
    for number, message in enumerate(transcript.messages):
        parts = message.content if isinstance(message.content, list) else []
        if any(isinstance(part, dict) and part.get("type") == "tool_use" for part in parts):
            raise Invalid(f"messages.{number} is in Anthropic's format. Convert it to OpenAI's chat format.")
        if message.role == "user":
            opens = True
        elif message.role == "assistant":
            step, opens, unanswered = Step(opens=opens), False, []
            steps.append(step)
            if usage := message.usage:
                counts = usage.model_dump() | {"input_token_details": {"cache_read": usage.cache_read}}
                provider, _, model = (message.model or transcript.model or "").rpartition(":")
                step.usage = measure(counts, model=model, provider=provider or None, prices=prices)
            legacy = [_ToolCall(function=message.function_call)] if message.function_call else []
            for proposed in message.tool_calls or legacy:
                if call := _call(proposed.function):
                    unanswered.append((proposed.id, len(step.calls)))
                    step.calls.append(call)
                else:
                    unanswered.append((proposed.id, None))
                    step.invalid += 1
        elif message.role in ("tool", "function") and unanswered:
            ids = [id for id, _ in unanswered]
            _, place = unanswered.pop(ids.index(message.tool_call_id) if message.tool_call_id in ids else 0)
            if place is not None:
                calls = steps[-1].calls
                calls[place] = calls[place].model_copy(update={"status": "done", "result": message.content})
    return steps


def _call(function: _Function) -> Call | None:
    args = function.arguments or {}
    try:
        args = json.loads(args) if isinstance(args, str) else args
        check_shape(args)
    except (ValueError, RecursionError, Invalid):
        return None
    name = mend(function.name)
    return Call(
        id="", run="", kind="tool", parent=None, path=[], status="cancelled",
        name=name, args=args, proposed=Action(name=name, args=args), created_at=_UNDATED,
    )  # fmt: skip
