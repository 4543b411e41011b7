"""Keeps a conversation in the form in which it is sent to one model. The stored messages are never changed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from sayso.agents.models import messages as rewrite
from sayso.agents.models.failures import Refused
from sayso.agents.models.roles import BoundModel

_OMISSIONS = "sayso_omissions"
"""In the `response_metadata` of the first reply after they changed, so that any process can go on with them."""
_SHORTEST = 300
"""The characters that are kept of a result, however full the context is."""
_LEFT_OUT = (
    "[{count:,} earlier messages were left out to fit the model's context. The calls in them have been dealt with: "
    "do not repeat them.]"
)


@dataclass(frozen=True)
class Omissions:
    """What is left out of the requests since the provider refused one. A position counts messages from 0."""

    model: str = ""
    """The model that refused. Any other is sent everything."""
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


def trimming_of(reply: AIMessage) -> dict[str, Any]:
    """For the record of the first reply after the conversation was trimmed: how much the model was not sent."""
    omitted = Omissions(**reply.response_metadata.get(_OMISSIONS, {}))
    if not (omitted.start or omitted.lengths):
        return {}
    return {"trimmed": {"shortened": len(omitted.lengths), "left_out": omitted.start}}


class History:
    """Rewrites each message once, when it is new, so that a late step costs no more than an early one."""

    def __init__(self) -> None:
        self.omissions = Omissions()
        self._model: BoundModel
        self._stored: list[BaseMessage] = []
        self._rewritten: list[BaseMessage] = []
        self._images: dict[int, HumanMessage] = {}
        """By the position of a result, its images, if they have to be sent in a message of their own."""
        self._is_noted = True

    def update(self, model: BoundModel, stored: Sequence[BaseMessage]) -> None:
        """Take up the conversation as it is now. One only ever grows, so its known part is found from the end."""
        known = (
            min(len(stored), len(self._stored)) if self._stored and model.client is self._model.client else 0
        )
        while known and stored[known - 1] is not self._stored[known - 1]:
            known -= 1
        self._model = model
        before = self.omissions
        if known <= before.start:
            self.omissions, self._is_noted = Omissions(model.name), True
            known = 0
        self._stored[known:] = new = stored[known:]
        for message in new:
            if (noted := message.response_metadata.get(_OMISSIONS)) and noted["model"] == model.name:
                self.omissions = Omissions(**noted)
        self._rewrite_from(known if self.omissions == before else 0)

    def to_send(self) -> list[BaseMessage]:
        start = self.omissions.start
        sent = self._rewritten[start:]
        for position in reversed(self._images):
            after = position - start
            while after < len(sent) and isinstance(
                sent[after], ToolMessage
            ):  # nothing may come between results
                after += 1
            sent.insert(after, self._images[position])
        if start:
            sent[:1] = self._opening(start)
        return sent

    def note_in(self, reply: AIMessage) -> None:
        """Have the omissions stored with this reply, if they are new."""
        if not self._is_noted:
            reply.response_metadata[_OMISSIONS], self._is_noted = asdict(self.omissions), True

    def leave_out(self, refused: Refused) -> bool:
        """Change the requests from now on so that the provider may take them. False if nothing is left to try."""
        now, end, sent = self.omissions, len(self._stored), self._rewritten[self.omissions.start :]
        thinking = thinking_of(self._model)
        if refused == "length":
            then = self._shorter()
        elif refused == "images":
            then = replace(now, images=end) if self._images or any(map(rewrite.images_in, sent)) else now
        elif "block_binding" in thinking or not any(map(rewrite.has_reasoning, sent)):
            then = now  # a `block_binding` is the user's own choice of what should happen
        elif refused == "binding" and not now.unbound and thinking["type"] == "adaptive":
            then = replace(now, unbound=True)
        else:
            then = replace(now, reasoning=end, unbound=False)
        if then == now:
            return False
        self.omissions, self._is_noted = then, False
        self._rewrite_from(0)
        return True

    def _rewrite_from(self, first: int) -> None:
        omitted, dialect = self.omissions, self._model.dialect
        del self._rewritten[first:]
        while self._images and next(reversed(self._images)) >= first:
            self._images.popitem()
        for position, message in enumerate(self._stored[first:], first):
            if position >= omitted.start:
                if position < omitted.reasoning:
                    message = rewrite.without_reasoning(message)
                if position < omitted.images:
                    message = rewrite.without_images(
                        message, "An image was left out, as the model refused it."
                    )
                if most := omitted.lengths.get(str(position)):
                    message = rewrite.shortened(message, most)
                message = self._with_images_apart(position, rewrite.acceptable(message, dialect))
            self._rewritten.append(message)

    def _with_images_apart(self, position: int, result: BaseMessage) -> BaseMessage:
        """Chat Completions takes no image in a result, and Anthropic none in an error."""
        if not isinstance(result, ToolMessage) or not (images := rewrite.images_in(result)):
            return result
        dialect, client = self._model.dialect, self._model.client
        is_chat = dialect in ("openai", "compatible") and not getattr(client, "use_responses_api", None)
        if not (is_chat or (dialect == "anthropic" and result.status == "error")):
            return result
        label = f"[From the result of the call {result.tool_call_id}, and not from the user:]"
        self._images[position] = HumanMessage([{"type": "text", "text": label}, *images])
        return rewrite.without_images(result, "The images of this result follow.")

    def _opening(self, start: int) -> list[BaseMessage]:
        """What takes the place of the messages up to `start`: a remark, and the task that was at hand there."""
        at = next((it for it in range(start, -1, -1) if isinstance(self._stored[it], HumanMessage)), start)
        task = self._stored[at]
        if most := self.omissions.lengths.get(str(at)):
            task = rewrite.shortened(task, most)
        opening = HumanMessage(f"{_LEFT_OUT.format(count=start - (at < start))}\n\n{task.text}")
        return [opening] if at == start else [opening, self._rewritten[start]]

    def _shorter(self) -> Omissions:
        """Takes the mildest step that frees a good part of the context, and aims at half.

        The steps are to shorten old results, to shorten the latest ones, and to leave out the oldest messages.
        Freeing that much at once keeps the later requests alike, which a provider's cache needs.
        """
        now, stored = self.omissions, self._stored
        sizes = {at: rewrite.size(self._rewritten[at]) for at in range(now.start, len(stored))}
        sizes |= {at: sizes[at] + rewrite.size(images) for at, images in self._images.items()}
        half = sum(sizes.values()) // 2
        latest = max(at for at in sizes if not isinstance(stored[at], ToolMessage))

        def cutting(positions: Sequence[int], most: int) -> tuple[int, Omissions]:
            freed, lengths = 0, dict(now.lengths)
            for at in positions:
                if (
                    freed < half
                    and (gain := sizes[at] - rewrite.size(rewrite.shortened(stored[at], most))) > 0
                ):
                    freed, lengths[str(at)] = freed + gain, most
            return freed, replace(now, lengths=lengths)

        results = [at for at in sizes if isinstance(stored[at], ToolMessage)]
        steps = [cutting([at for at in results if at < latest], _SHORTEST)]

        fresh = [at for at in sizes if at > latest or rewrite.is_summary(stored[at])]
        most = max((sizes[at] for at in fresh), default=0)
        while (step := cutting(fresh, most := max(most // 2, _SHORTEST)))[0] < half // 2 and most > _SHORTEST:
            pass
        steps.append(step)

        freed, start = 0, now.start
        while start < latest and (freed < half or isinstance(stored[start], ToolMessage)):
            is_task = isinstance(stored[start], HumanMessage) and not any(
                isinstance(stored[at], HumanMessage) for at in range(start + 1, latest + 1)
            )
            freed, start = freed + (0 if is_task else sizes[start]), start + 1
        steps.append((freed, replace(now, start=start)))

        good = (omissions for freed, omissions in steps if freed > half // 5)
        return next(good, None) or next((omissions for freed, omissions in steps if freed), now)


def thinking_of(model: BoundModel) -> dict[str, Any]:
    """A Claude client's `thinking` setting. The models that bind their thinking think adaptively by default."""
    given = getattr(model.client, "thinking", None) or getattr(model.client, "model_kwargs", {}).get(
        "thinking"
    )
    return {"type": "adaptive", **(given if isinstance(given, dict) else {})}
