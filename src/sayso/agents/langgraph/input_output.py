"""Converts a run's input, which is text or JSON, to what a user's graph takes, and the graph's output back."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import LC_AUTO_PREFIX, BaseMessage, HumanMessage, convert_to_messages
from pydantic import BaseModel, ValidationError

from sayso.agents.langgraph.running import Graph
from sayso.errors import Invalid, suggest
from sayso.records import Message
from sayso.tools.decimals import keep_digits, read_number
from sayso.tools.results import to_json

_OF_A_MESSAGE = ("name", "tool_calls", "tool_call_id", "status", "artifact", "response_metadata")


class InputOutput:
    def __init__(self, graph: Graph, message_keys: Sequence[str]) -> None:
        builder = getattr(graph, "builder", None)
        self._schema = builder and builder.input_schema
        self._inputs = _keys(builder and list(builder.schemas[builder.input_schema]))
        self._outputs = _keys(graph.output_channels)
        self.message_keys = [
            key for key in dict.fromkeys([*message_keys, "messages"]) if key in graph.channels
        ]
        """The keys of the state that hold messages."""

    def plain(self, given: Any) -> Any:
        """The input to store: LangChain's message objects become the JSON from which `input` makes them again."""
        if not isinstance(given, dict):
            return given
        return {key: _as_json(it) if key in self.message_keys else it for key, it in given.items()}

    def input(self, given: Any) -> Any:
        """What the graph is invoked with. Raises `Invalid` for what it would drop or choke on."""
        if isinstance(given, str) and not given.strip():
            raise _refusal("input", "is empty")
        if not self._inputs:
            if given is None:
                raise _refusal("input", "is empty")
            return given
        if isinstance(given, str):
            given = self._from_text(given)
        if not isinstance(given, dict):
            raise _refusal("input", f"must be a JSON object with keys from: {', '.join(self._inputs)}")
        for key in given.keys() - self._inputs:
            raise _refusal(
                f"input.{key}", f"is not in the graph's input.{suggest(key, self._inputs)}".rstrip(".")
            )
        given = {key: _messages(key, it) if key in self.message_keys else it for key, it in given.items()}
        if isinstance(self._schema, type) and issubclass(self._schema, BaseModel):
            try:
                self._schema.model_validate(given)
            except ValidationError as error:
                first = error.errors()[0]
                raise _refusal(
                    ".".join(map(str, ("input", *first["loc"]))), f"is wrong: {first['msg']}"
                ) from None
        return given

    def output(self, state: Any, written: Sequence[Message], *, to_text: bool) -> Any:
        """The run's output. Of the thread's messages it holds only those `written` in this run."""
        if not self._outputs:
            return to_json(state)
        output = {key: value for key, value in (state or {}).items() if key in self._outputs}
        if (structured := output.pop("structured_response", None)) is not None:
            return to_json(structured)
        if talk := [key for key in self.message_keys if key in output]:
            if to_text or len(talk) == len(output):
                return written[-1].content if written and written[-1].role != "user" else ""
            records = [
                each.model_dump(include={"role", "content", "tool_calls", "tool_call_id"}) for each in written
            ]
            output = {key: value for key, value in output.items() if key not in talk} | {talk[0]: records}
        elif to_text and len(output) == 1 and isinstance(only := next(iter(output.values())), str):
            return to_json(only)
        return to_json(output)

    def _from_text(self, text: str) -> Any:
        if self.message_keys and self.message_keys[0] in self._inputs:
            return {self.message_keys[0]: [HumanMessage(text)]}
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := keep_digits(json.loads(text, parse_float=read_number)), dict) and (
                len(self._inputs) > 1 or [*parsed] == self._inputs
            ):
                return parsed
        return {self._inputs[0]: text} if len(self._inputs) == 1 else text


def _keys(channels: Any) -> list[str]:
    """The keys of an input or output, which has none if it is one bare value."""
    return [each for each in channels if each != "__root__"] if isinstance(channels, list | tuple) else []


def _as_json(held: Any) -> Any:
    if isinstance(held, list | tuple):
        return [_as_json(each) if isinstance(each, BaseMessage) else each for each in held]
    if not isinstance(held, BaseMessage):
        return held
    fields = {name: value for name, value in held if value and name in _OF_A_MESSAGE}
    if held.id and not held.id.startswith(LC_AUTO_PREFIX):  # a random id would make a repeat look new
        fields["id"] = held.id
    return {**held.additional_kwargs, **fields, "role": held.type, "content": held.content}


def _messages(key: str, value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(each, dict) and "args" in each for each in value):
        return value  # calls, for a toolbox that reads them from here
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (ValueError, KeyError, TypeError, NotImplementedError):
        example = '[{"role": "user", "content": "…"}]'
        raise _refusal(f"input.{key}", f"must be messages, as in {example}") from None


def _refusal(path: str, problem: str) -> Invalid:
    return Invalid(f"{path} {problem}{'' if problem.endswith('?') else '.'}", fields={path: problem})
