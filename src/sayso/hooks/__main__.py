"""The hook's process. It reads one event on stdin and prints one answer.

Every client runs the tool if its hook crashes or times out. So whatever goes wrong here, the answer is a denial,
and it is given before the client's timeout.
"""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import threading
import time

from sayso.hooks.clients import CLIENTS, Json
from sayso.hooks.hook import Denied, Hook
from sayso.hooks.options import HookError, Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from sayso.hooks.clients import Step

INPUT_SIZE = 100_000_000
"""Bytes in an event, which may hold all the output of a tool."""

_WATCH_SECONDS = 0.3
_BLOCK = 2
"""The exit status by which every client takes stderr as the reason for a denial."""


class Process:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._client = CLIENTS[options.client]
        self._started = time.monotonic()
        self._parent = os.getppid()
        self._answering = threading.Lock()
        self._step: Step = "before"  # input that cannot be read may have been a call
        self._hook: Hook | None = None

    def run(self) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._hook = Hook(self._options, self._read_event())
            self._answer(getattr(self._hook, self._step)())
        except Denied as denial:
            self._deny(str(denial))
        except BaseException as error:
            self._fail(str(error) if isinstance(error, HookError) else f"Its hook failed with {error!r}.")

    def _read_event(self) -> Json:
        if len(data := sys.stdin.buffer.read(INPUT_SIZE + 1)) > INPUT_SIZE:
            raise HookError(f"The client's input is over the limit of {INPUT_SIZE:,} bytes.")
        try:
            event: Json = json.loads(data)
            self._step = self._client.events[event["hook_event_name"]]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise HookError(f"The input is not an event of {self._options.client}: {error!r}.") from None
        return event

    def _watch(self) -> None:
        """In a thread, so that it ends the process in time whatever the main one is stuck in."""
        time.sleep(_WATCH_SECONDS)  # an allowed call is over by now, and pays nothing for the rest
        deadline = self._started + self._options.wait
        try:
            from sayso.hooks.entries import longest_wait

            deadline = min(deadline, self._started + longest_wait(self._client))
        finally:
            stdout = select.poll()
            stdout.register(sys.stdout, 0)  # a closed pipe is reported without being asked for
            while time.monotonic() < deadline:
                if stdout.poll(100) or os.getppid() != self._parent:
                    # The client has gone, so an approval has to stay unclaimed for its retry.
                    os._exit(_BLOCK)
            try:
                self._give_up()
            finally:
                os._exit(_BLOCK)

    def _give_up(self) -> NoReturn:
        if not (pause := self._hook and self._hook.pause):
            self._fail("Its hook ran out of time before a server had answered.")
        self._deny(
            f"This call has not run: it is still waiting for a person's approval in sayso (pause {pause}). "
            "Tell the user. Then make exactly the same call again, which goes on waiting for that decision."
        )

    def _fail(self, cause: str) -> NoReturn:
        if self._step != "before":
            self._answer({"systemMessage": f"sayso: {cause}"})
        self._deny(f"sayso could not check this call, so it did not run. {cause}")

    def _deny(self, reason: str) -> NoReturn:
        from sayso.hooks.shell import why_unreadable

        if why_unreadable(self._client):
            print(reason, file=sys.stderr, flush=True)
            os._exit(_BLOCK)
        self._answer(self._client.deny(reason))

    def _answer(self, answer: Json) -> NoReturn:
        """The first answer is the only one."""
        with self._answering:
            try:
                print(json.dumps(answer), flush=True)
                os._exit(0)
            finally:
                os._exit(_BLOCK)


if __name__ == "__main__":
    try:
        process = Process(Options.parse(sys.argv[1:]))
    except (HookError, KeyError) as error:
        print(f"sayso could not check this call, so it did not run. {error}", file=sys.stderr)
        sys.exit(_BLOCK)
    process.run()
