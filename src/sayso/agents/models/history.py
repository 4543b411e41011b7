"""Keeps a conversation in the form in which it is sent to one model. The stored messages are never changed."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from sayso.agents.models import messages as rewrite
from sayso.agents.models.failures import Refused
from sayso.agents.models.omissions import Omissions, Trimmer, stored_in
from sayso.agents.models.roles import BoundModel

_NO_IMAGE = "An image was left out, because the model refused it."
_LEFT_OUT = (
    "[{count:,} earlier messages were left out to fit the model's context. The calls in them have been dealt with: "
    "do not repeat them.]"
)


class History:
    """Rewrites each message once, when it is new, so that a late step costs no more than an early one."""

    def __init__(self) -> None:
        self.omissions = Omissions()
        self._accepted = self.omissions
        """The omissions with which the last reply came."""
        self._model: BoundModel
        self._stored: list[BaseMessage] = []
        self._rewritten: list[BaseMessage] = []
        self._images: dict[int, HumanMessage] = {}
        """By the position of a result, its images, if they have to be sent in a message of their own."""

    def update(self, model: BoundModel, stored: Sequence[BaseMessage]) -> None:
        """Take up the conversation as it is now. It only ever grows, so its known part is found from the end."""
        known = min(len(stored), len(self._stored))
        while known and stored[known - 1] is not self._stored[known - 1]:
            known -= 1
        if known <= self._accepted.start or model.client is not self._model.client:
            known, self._accepted = 0, Omissions(model.name)
        self._model = model
        self._stored[known:] = new = stored[known:]
        for message in new:
            if (found := stored_in(message)) and found.model == model.name:
                self._accepted = found
        if self.omissions != self._accepted:  # this also undoes what was tried for a request that failed
            known, self.omissions = 0, self._accepted
        self._rewrite_from(known)

    def to_send(self) -> list[BaseMessage]:
        start = self.omissions.start
        sent = self._rewritten[start:]
        for position, images in reversed(self._images.items()):
            rewrite.insert_after_results(sent, position - start, images)
        if start:
            sent[:1] = self._opening(start)
        return sent

    def accept(self, reply: AIMessage) -> None:
        """The omissions led to this reply, so they stay. If they are new, they are stored with it."""
        if self.omissions != self._accepted:
            self.omissions.store_in(reply)
            self._accepted = self.omissions

    def leave_out(self, refused: Refused) -> bool:
        """Change the requests so that the provider may take them. Returns false if nothing is left to try."""
        now, end, thinking = self.omissions, len(self._stored), self._model.thinking
        sent = dict(enumerate(self._rewritten[now.start :], now.start))
        if refused == "length":
            sizes = {at: rewrite.size(message) for at, message in sent.items()}
            sizes |= {at: sizes[at] + rewrite.size(images) for at, images in self._images.items()}
            then = Trimmer(self._stored, sizes, now).trim()
        elif refused == "images":
            has_images = self._images or any(map(rewrite.images_in, sent.values()))
            then = replace(now, images=end) if has_images else now
        elif "block_binding" in thinking or not any(map(rewrite.has_reasoning, sent.values())):
            then = now  # a `block_binding` is the user's own choice of what should happen
        elif refused == "binding" and not now.unbound and thinking["type"] == "adaptive":
            then = replace(now, unbound=True)
        else:
            then = replace(now, reasoning=end, unbound=False)
        if then == now:
            return False
        self.omissions = then
        self._rewrite_from(0)
        return True

    def _rewrite_from(self, first: int) -> None:
        omitted, model = self.omissions, self._model
        del self._rewritten[first:]
        while self._images and next(reversed(self._images)) >= first:
            self._images.popitem()
        for position, message in enumerate(self._stored[first:], first):
            if position >= omitted.start:
                if position < omitted.reasoning:
                    message = rewrite.without_reasoning(message)
                if position < omitted.images:
                    message = rewrite.without_images(message, _NO_IMAGE)
                if most := omitted.lengths.get(str(position)):
                    message = rewrite.shortened(message, most)
                message, images = rewrite.images_apart(
                    rewrite.acceptable(message, model.dialect), model.client
                )
                if images:
                    self._images[position] = images
            self._rewritten.append(message)

    def _opening(self, start: int) -> list[BaseMessage]:
        """What takes the place of the messages up to `start`: a remark, and the task that was at hand there."""
        at = next((it for it in range(start, -1, -1) if isinstance(self._stored[it], HumanMessage)), start)
        task = self._stored[at]
        if most := self.omissions.lengths.get(str(at)):
            task = rewrite.shortened(task, most)
        opening = HumanMessage(f"{_LEFT_OUT.format(count=start - (at < start))}\n\n{task.text}")
        return [opening] if at == start else [opening, self._rewritten[start]]
