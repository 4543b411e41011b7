"""The lists that routes return. Each has a class, because generated clients take its name for theirs."""

from typing import Generic, Self, TypeVar

from sayso.records import AgentInfo, Call, DecisionResult, Event, Message, Pause, Record, Run, Thread

T = TypeVar("T")


class _Items(Record, Generic[T]):
    items: list[T]
    next: str | None
    """Where there are more, the cursor that fetches them."""

    @classmethod
    def of(cls, items: list[T]) -> Self:
        return cls(items=items, next=getattr(items, "next", None))


class CommandPatterns(Record):
    """Two patterns that would allow one command."""

    exact: str
    wider: str


class AgentList(_Items[AgentInfo]): ...


class CallList(_Items[Call]): ...


class DecisionResultList(_Items[DecisionResult]): ...


class EventList(_Items[Event]): ...


class MessageList(_Items[Message]): ...


class NameList(_Items[str]): ...


class PatternList(_Items[CommandPatterns]): ...


class PauseList(_Items[Pause]): ...


class RunList(_Items[Run]): ...


class ThreadList(_Items[Thread]): ...
