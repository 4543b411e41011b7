"""One AG-UI request: it takes the client's answers and its new message, and streams what the agent then does.

Besides those, only `forwardedProps.interrupt` is used. The history, state, context and tools that a
client sends are only its claims, and are ignored.
"""

import hashlib
import json
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from ag_ui import core
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from sayso import limits
from sayso.errors import Conflict, Forbidden, Invalid, NotFound, SaysoError, quoted
from sayso.gate import reviews
from sayso.ledger import Tx, events, pauses, runs, secrets, statuses, tables, threads
from sayso.ledger.pauses import Ask
from sayso.records import Event, Pause, PauseEvent, Reject, Run
from sayso.server import failures
from sayso.server.access import Access
from sayso.server.ag_ui import interrupts
from sayso.server.ag_ui.conversation import OURS, Conversation
from sayso.server.identity import as_reviewer


def read_request(body: dict[str, Any]) -> core.RunAgentInput:
    try:
        request = core.RunAgentInput.model_validate(body)
    except ValidationError as error:
        raise RequestValidationError(
            [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
        ) from None
    limits.check_name(request.thread_id, "threadId")
    limits.check_name(request.run_id, "runId")
    for id, count in Counter(each.interrupt_id for each in request.resume or ()).items():
        if count > 1:
            raise Invalid(f"resume answers the interrupt {quoted(id)} {count:,} times. Answer it once.")
    return request


@dataclass(frozen=True)
class Exchange:
    access: Access
    agent: str
    request: core.RunAgentInput

    async def events(self) -> AsyncIterator[core.BaseEvent]:
        yield core.RunStartedEvent(**self._ids, protocol_version=core.PROTOCOL_VERSION)
        try:
            async with aclosing(self._respond()) as response:
                async for event in response:
                    await self._check_credential()
                    yield event
        except SaysoError as error:
            shown = failures.for_clients(error)
            yield core.RunErrorEvent(message=shown.message, code=shown.code)

    @property
    def _ids(self) -> dict[str, Any]:
        return {"thread_id": self.request.thread_id, "run_id": self.request.run_id}

    async def _check_credential(self) -> None:
        with suppress(HTTPException):  # an application's own sign-in may refuse someone in this way
            if await self.access.still_holds():
                return
        raise SaysoError(
            "This credential has expired, changed or been revoked. Sign in again.", code="unauthenticated"
        )

    async def _respond(self) -> AsyncGenerator[core.BaseEvent]:
        answered, refusal = await self._take_answers(), None
        try:
            await self._take_message(answered)
        except (Conflict, Invalid) as error:
            refusal = error
        conversation, run, after = await self.access.read(
            lambda tx: self._recall(tx, answered, whole=bool(refusal))
        )
        # This also takes a refused message out of the client's history. Otherwise the client would send it
        # again with each answer, and get the same error in place of the next interrupt.
        yield conversation.snapshot()
        if refusal:
            raise refusal
        if run is None:
            yield core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedSuccessOutcome())
            return
        async for event in self._follow(run.id, after):
            if isinstance(event, Run):
                run = event
            else:
                for each in conversation.add(event):
                    yield each
        for each in conversation.end(run):
            yield each
        yield conversation.snapshot()
        yield self._ending(run)

    async def _follow(self, run: str, after: int) -> AsyncIterator[Event | Run]:
        """The run's events until it stands still, and then the run. Anyone may decide a pause in the meantime."""
        while True:
            before, known = await self.access.runtime.run(run), after
            async for event in self.access.runtime.stream(run, after=after):
                after = event.seq or after
                # No text is streamed in a thread that has secrets, so a piece of text needs no look-up.
                yield event if event.type == "text" else await self.access.runtime.masked(event)
            if after == known and before.status not in statuses.ACTIVE:
                yield await self.access.runtime.masked(before)
                return

    def _thread(self, tx: Tx) -> str | None:
        whose = {
            "agent": self.agent,
            "origin": self.access.runtime.origin,
            "started_by": self.access.who.name,
        }
        return threads.named(tx, self.request.thread_id, **whose)

    async def _take_answers(self) -> list[Pause]:
        """Apply each entry of `resume`, once all of them have been understood. Returns their pauses."""
        entries = self.request.resume or []
        asked = await self.access.read(lambda tx: [self._pause(tx, each.interrupt_id) for each in entries])
        decided = [
            (pause, interrupts.decision(pause, entry.payload))
            for entry, pause in zip(entries, asked, strict=True)
            if entry.status == "resolved" and entry.payload is not None
        ]
        for pause, decision in decided:
            try:
                await self.access.runtime.decide(pause.id, decision, by=as_reviewer(self.access.who))
            except (Conflict, Forbidden):
                # If somebody else was first, the chat goes on and shows what came of their decision.
                if (await self.access.runtime.pause(pause.id)).status in ("open", "expired"):
                    raise
        for entry, pause in zip(entries, asked, strict=True):
            if entry.status == "cancelled" and pause.status == "open":
                await self._give_up(pause)
        return asked

    def _pause(self, tx: Tx, id: str) -> Pause:
        thread = self._thread(tx)
        where = [tables.pauses.c.id == id, tables.pauses.c.thread == thread]
        if not (found := pauses.page(tx, where) if id.isascii() and id.isalnum() else None):
            raise NotFound(f"The thread {quoted(self.request.thread_id)} has no interrupt {quoted(id)}.")
        return secrets.masked_in(tx, found[0])

    async def _give_up(self, pause: Pause) -> None:
        """Reject the call. Where that is not this person's to do, they can still end their own run."""
        who = as_reviewer(self.access.who)
        try:
            if "reject" in pause.choices and not reviews.bar(Ask.of(pause), pause.started_by, who):
                await self.access.runtime.decide(pause.id, Reject(), by=who)
            else:
                await self.access.runtime.abort(pause.run, by=who)
        except Conflict:
            if (await self.access.runtime.pause(pause.id)).status == "open":
                raise

    async def _take_message(self, answered: list[Pause]) -> None:
        """Start a run for the user's latest message, unless that has started one before."""
        message = next((each for each in reversed(self.request.messages) if each.role == "user"), None)
        if not isinstance(message, core.UserMessage) or message.id.startswith(OURS):
            return
        text = _text(message)
        key = json.dumps([self.agent, self.request.thread_id, message.id, text])
        if answered:  # a thread has one run at a time
            await self.access.runtime.wait(answered[0].run)
            await self._check_credential()
        asked = self.request.forwarded_props
        try:
            await self.access.runtime.start(
                self.agent,
                text,
                thread_name=self.request.thread_id,
                interrupt=asked.get("interrupt", False) if isinstance(asked, dict) else False,
                context=self.access.who.context,
                by=self.access.who.name,
                idempotency_key=hashlib.sha256(key.encode()).hexdigest(),
            )
        except Conflict as error:
            if error.code != "key_reused":  # the same message again, with another `interrupt`
                raise

    def _recall(self, tx: Tx, answered: list[Pause], *, whole: bool) -> tuple[Conversation, Run | None, int]:
        """The conversation as far as the client has had it, or the `whole` of it, its latest run and its last event."""
        conversation, thread = Conversation(), self._thread(tx)
        if thread is None:
            return conversation, None, 0
        latest, *earlier = secrets.masked_in(tx, runs.page(tx, [tables.runs.c.thread == thread]))
        for run in reversed(earlier):
            conversation.recall(run, secrets.masked_in(tx, events.of_run(tx, run.id)))
            conversation.end(run)
        seen = secrets.masked_in(tx, events.of_run(tx, latest.id)) if answered or whole else []
        while seen and not whole and not _opens(seen[-1], {pause.id for pause in answered}):
            seen.pop()
        conversation.recall(latest, seen)
        return conversation, latest, seen[-1].seq if seen else 0

    def _ending(self, run: Run) -> core.BaseEvent:
        ids = self._ids
        if run.error:
            return core.RunErrorEvent(message=run.error.message, code=run.error.code)
        if run.status == "aborted":
            return core.RunFinishedEvent(**ids, outcome=core.RunFinishedCancelledOutcome())
        if run.status == "done":
            return core.RunFinishedEvent(**ids, outcome=core.RunFinishedSuccessOutcome(), result=run.output)
        waiting = [interrupts.interrupt(pause, as_reviewer(self.access.who)) for pause in run.pauses]
        return core.RunFinishedEvent(**ids, outcome=core.RunFinishedInterruptOutcome(interrupts=waiting))


def _opens(event: Event, pauses: set[str]) -> bool:
    return isinstance(event, PauseEvent) and event.status == "open" and event.pause.id in pauses


def _text(message: core.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    if other := next((part for part in message.content if not isinstance(part, core.TextPart)), None):
        raise Invalid(
            f"The message has a part of the type {other.type}, but an agent takes only text. Leave it out."
        )
    return "\n".join(part.text for part in message.content if isinstance(part, core.TextPart))
