"""Follows a run in the terminal, and asks the person there about each pause that they may decide."""

import asyncio
from dataclasses import dataclass
from functools import partial

from rich.console import Console

from sayso.errors import Conflict, Forbidden, Invalid
from sayso.gate import reviews
from sayso.ledger.pauses import Ask
from sayso.records import Decision, Pause, Reviewer, Run
from sayso.runtime import Runtime
from sayso.terminal import wording
from sayso.terminal.asking import ask
from sayso.terminal.cards import show_card
from sayso.terminal.keyboard import Keyboard, Left
from sayso.terminal.printer import RunPrinter
from sayso.terminal.text import visible

POLL_SECONDS = 0.5
"""How often a prompt looks whether its pause has been decided elsewhere, or has expired."""


@dataclass
class Prompter:
    """Without a `keyboard` it shows each pause and asks nothing. Without a `printer` it shows only the pauses."""

    runtime: Runtime
    console: Console
    keyboard: Keyboard | None
    by: Reviewer
    printer: RunPrinter | None = None

    async def follow(self, run_id: str, after: int = 0) -> Run:
        """Returns the run once it has ended, or once this person can do no more for it."""
        seen: set[str] = set()
        keyboard, owned = self.keyboard, await self.runtime.owns(run_id)
        while True:
            if owned:
                after = await self._watch(run_id, after)
            run = await (self.runtime.wait(run_id) if owned else self.runtime.run(run_id))
            unseen = [pause for pause in run.pauses if pause.id not in seen]
            if not unseen:
                return run
            for number, each in enumerate(unseen, 1):
                seen.add(each.id)
                if (pause := await self.runtime.pause(each.id)).status != "open":
                    continue
                if keyboard:
                    keyboard.discard()
                show_card(self.console, pause, f"{number} of {len(unseen)}" if len(unseen) > 1 else "")
                try:
                    if keyboard and self._may_decide(pause):
                        await self._decide(keyboard, pause)
                except Left:
                    keyboard = None

    async def _watch(self, run_id: str, after: int) -> int:
        if self.printer:
            with self.printer:
                async for event in self.runtime.stream(run_id, after=after):
                    after = event.seq or after
                    self.printer.show(event)
        return after

    def _may_decide(self, pause: Pause) -> bool:
        if why := reviews.bar(Ask.of(pause), pause.started_by, self.by):
            self.console.print(visible(why), style="yellow")
        return not why and not any(reviews.same_person(self.by.name, vote.by) for vote in pause.decisions)

    async def _decide(self, keyboard: Keyboard, pause: Pause) -> None:
        while True:
            try:
                if not (decision := await self._ask(keyboard, pause)):
                    return
                decided = await self.runtime.decide(pause.id, decision, by=self.by)
            except (Conflict, Forbidden, Invalid) as error:
                self.console.print(visible(error.message), style="red")
                if (await self.runtime.pause(pause.id)).status != "open":
                    return
            else:
                if decided.status == "open":
                    self.console.print(f"Recorded. In all it needs {wording.needs(decided)}.", style="yellow")
                return

    async def _ask(self, keyboard: Keyboard, pause: Pause) -> Decision | None:
        """The person's decision, or `None` if the pause closes while they think."""
        preview = partial(self.runtime.preview, pause.id, by=self.by)
        prompt = ask(
            self.console, keyboard, pause, preview, partial(self.runtime.reveal, pause.id, by=self.by)
        )
        if not keyboard.live:
            return await prompt
        asking = asyncio.create_task(prompt)
        try:
            while pause.status == "open":
                await asyncio.wait([asking], timeout=POLL_SECONDS)
                if asking.done():
                    return asking.result()
                pause = await self.runtime.pause(pause.id)
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        decided = pause.status == "decided"
        news = (
            wording.vote(pause.decisions[-1], pause) if decided else f"this pause was closed: {pause.status}"
        )
        self.console.print(f"Meanwhile, {news}.", style="yellow")
        # A key that was meant for this card must not land on the next.
        await asyncio.sleep(2 * POLL_SECONDS)
        return None
