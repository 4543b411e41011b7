"""A model that follows a script, for testing agents and policies with no key."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

from sayso.errors import SaysoError

__all__ = ["ScriptError", "ScriptedModel", "call", "reply"]

Part: TypeAlias = str | ToolCall
Reply: TypeAlias = Part | Sequence[Part] | AIMessage
Line: TypeAlias = Reply | Exception | Callable[[list[BaseMessage]], Reply]


class ScriptError(SaysoError):
    """The agent asked for a reply that the script does not have."""

    code = "script"


def call(name: str, /, **args: Any) -> ToolCall:
    """A tool call, as in `call("mult", a=10, b=5)`. To a model, a worker is a tool that takes a `task`."""
    return ToolCall(name=name, args=args, id=None, type="tool_call")


def reply(*parts: Part, usage: tuple[int, int] | None = None) -> AIMessage:
    """One reply made of text and calls, which reports `usage` as its input and output tokens."""
    if not all(isinstance(part, str) or (isinstance(part, dict) and "args" in part) for part in parts):
        raise ScriptError(f"{parts!r} is not a reply. Give text, call(…), a list of those, or an AIMessage.")
    return AIMessage(
        "".join(part for part in parts if isinstance(part, str)),
        tool_calls=[part for part in parts if not isinstance(part, str)],
        usage_metadata=_usage(usage),
    )


class ScriptedModel(BaseChatModel):
    """Gives the replies of `script` in order, and fails the run if it is asked for one more.

    A line is text, a `call(…)`, a list of those for one reply, a `reply(…)`, any `AIMessage`, a function from
    the messages sent to one of these, or an exception, which is raised once. A lone function answers everything.

    The model finds its place from the conversation that it is sent. So each thread and each hand-over starts
    from the top, and a run goes on rightly in a new process. Give each role of a template a model of its own.
    """

    script: Any
    model_name: str = "scripted"
    usage: tuple[int, int] | None = (10, 5)
    """The input and output tokens of each reply that states none itself."""
    requests: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    """The messages of each request so far."""
    tools: list[dict[str, Any]] = Field(default_factory=list, repr=False)
    """The `name`, `description` and `parameters` of the tools that it was last given."""

    _raised: set[int] = PrivateAttr(default_factory=set)
    _roles: set[str] = PrivateAttr(default_factory=set)

    def __init__(self, script: Sequence[Line] | Callable[[list[BaseMessage]], Reply], **fields: Any) -> None:
        if not (callable(script) or isinstance(script, list | tuple)):
            raise ScriptError(
                'A script is a list of replies, as in ScriptedModel(["Hello."]), or a function.'
            )
        super().__init__(**{"script": script, **fields})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> Self:
        self.tools = [convert_to_openai_tool(tool)["function"] for tool in tools]
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **settings: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **settings: Any) -> ChatResult:
        return self._generate(messages)

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        self.requests.append(messages)
        place = self._place(messages)
        while isinstance(line := self._line(place, messages), Exception):
            if place not in self._raised:
                self._raised.add(place)
                raise line
            place += 1
        given = line(messages) if callable(line) else line
        if isinstance(given, AIMessage):
            message = given.model_copy(deep=True)
        else:
            message = reply(*given) if isinstance(given, list | tuple) else reply(given)
        for number, each in enumerate(message.tool_calls):
            each["id"] = each["id"] or f"call_{place}_{number}"
        message.usage_metadata = message.usage_metadata or _usage(self.usage)
        message.response_metadata = {
            "model_name": self.model_name,
            **message.response_metadata,
            "line": place,
        }
        return message

    def _line(self, place: int, messages: list[BaseMessage]) -> Any:
        if callable(self.script):
            return self.script
        if place >= len(self.script):
            raise ScriptError(
                f"The script has {len(self.script)} replies, and the model was asked for one more, "
                f"after {messages[-1].text[:200]!r}. Add a reply."
            )
        return self.script[place]

    def _place(self, messages: list[BaseMessage]) -> int:
        """The number of the next line. Each reply carries its own number in its metadata."""
        for message in reversed(messages):
            if isinstance(message, AIMessage) and "line" in message.response_metadata:
                return int(message.response_metadata["line"]) + 1
            if "turn" in message.response_metadata and not callable(self.script):
                return self._after_turns(**message.response_metadata)
        return 0

    def _after_turns(self, role: str, turn: int) -> int:
        """The line at which this turn starts. A planner, a critic or a step has a new conversation each turn."""
        self._roles.add(role)
        if len(self._roles) > 1:
            raise ScriptError(
                f"One script was asked to play {' and '.join(sorted(self._roles))}. "
                "Give each role its own, as in Agent(models={role: ScriptedModel(…)})."
            )
        starts = [0, *(place + 1 for place, line in enumerate(self.script) if _ends_turn(line))]
        return starts[turn] if turn < len(starts) else len(self.script)


def _ends_turn(line: Line) -> bool:
    if isinstance(line, AIMessage):
        return not (line.tool_calls or line.invalid_tool_calls)
    parts = line if isinstance(line, list | tuple) else [line]
    return not any(isinstance(part, dict | Exception) for part in parts)


def _usage(tokens: tuple[int, int] | None) -> Any:
    return tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
