"""What is left out of a conversation's requests, and the choice of what else to leave out when it is too long."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from sayso.agents.models.messages import is_summary, shortened, size

_KEY = "sayso_omissions"
_SHORTEST = 300
"""The characters that are kept of a result, however full the context is."""


@dataclass(frozen=True)
class Omissions:
    """They are stored with the first reply after they change, so that any process can go on with them.

    A position counts the messages of the conversation from 0. The fields are part of the stored format.
    """

    model: str = ""
    """The model that refused a request. Any other is sent everything."""
    start: int = 0
    """The messages before this position are left out, all but the task."""
    lengths: dict[str, int] = field(default_factory=dict)
    """For the position of each shortened message, the characters that are kept of it."""
    reasoning: int = 0
    """The replies before this position go without their reasoning."""
    images: int = 0
    """The results before this position go without their images."""
    unbound: bool = False
    """Anthropic is asked to pass over the thinking that it would refuse."""

    def store_in(self, reply: AIMessage) -> None:
        reply.response_metadata[_KEY] = asdict(self)


def stored_in(message: BaseMessage) -> Omissions | None:
    stored = message.response_metadata.get(_KEY)
    return Omissions(**stored) if stored else None


def trimming_of(reply: AIMessage) -> dict[str, Any]:
    """For the record of the first reply after the conversation was trimmed: how much the model was not sent."""
    omitted = stored_in(reply)
    if not omitted or not (omitted.start or omitted.lengths):
        return {}
    return {"trimmed": {"shortened": len(omitted.lengths), "left_out": omitted.start}}


class _Option(NamedTuple):
    freed: int
    omissions: Omissions


class Trimmer:
    """Chooses the mildest way to free a good part of the context, and aims at half of it.

    Freeing that much at once keeps the later requests alike, which a provider's cache needs. `sizes` has the size
    of each message that is still sent, by its position.
    """

    def __init__(self, stored: Sequence[BaseMessage], sizes: Mapping[int, int], now: Omissions) -> None:
        self._stored, self._sizes, self._now = stored, sizes, now
        self._half = sum(sizes.values()) // 2
        self._latest = max(at for at in sizes if not isinstance(stored[at], ToolMessage))
        """The last reply or question. It and the results after it are never left out."""
        self._task = max((at for at in sizes if isinstance(stored[at], HumanMessage)), default=None)

    def trim(self) -> Omissions:
        """The new omissions, or the present ones if nothing more can go."""
        options = [self._shorten_old(), self._shorten_latest(), self._leave_out_oldest()]
        good = [each for each in options if each.freed > self._half // 5]
        return next((each.omissions for each in (*good, *options) if each.freed), self._now)

    def _shorten_old(self) -> _Option:
        def is_fit(at: int) -> bool:
            message = self._stored[at]
            is_huge_input = isinstance(message, HumanMessage) and self._sizes[at] > self._half
            return isinstance(message, ToolMessage) or (is_huge_input and at != self._task)

        return self._shorten(filter(is_fit, range(self._now.start, self._latest)), _SHORTEST)

    def _shorten_latest(self) -> _Option:
        positions = [at for at in self._sizes if at > self._latest or is_summary(self._stored[at])]
        most = max((self._sizes[at] for at in positions), default=0)
        while True:
            most = max(most // 2, _SHORTEST)
            option = self._shorten(positions, most)
            if option.freed >= self._half // 2 or most == _SHORTEST:
                return option

    def _shorten(self, positions: Iterable[int], most: int) -> _Option:
        freed, lengths = 0, dict(self._now.lengths)
        for at in positions:
            if (gain := self._sizes[at] - size(shortened(self._stored[at], most))) > 0:
                freed, lengths[str(at)] = freed + gain, most
            if freed >= self._half:
                break
        return _Option(freed, replace(self._now, lengths=lengths))

    def _leave_out_oldest(self) -> _Option:
        """A call and its result go together."""
        freed, start = 0, self._now.start
        while start < self._latest and (freed < self._half or isinstance(self._stored[start], ToolMessage)):
            freed += 0 if start == self._task else self._sizes[start]
            start += 1
        lengths = {
            at: most
            for at, most in self._now.lengths.items()
            if int(at) >= start or isinstance(self._stored[int(at)], HumanMessage)
        }
        return _Option(freed, replace(self._now, start=start, lengths=lengths))
