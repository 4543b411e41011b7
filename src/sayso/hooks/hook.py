"""What the hook does at each event of a client: note the request, put a call to the gate, report its outcome."""

from __future__ import annotations

import json
import os
import time

from sayso.hooks import storage
from sayso.hooks.clients import CLIENTS, CODEX, Client, Json
from sayso.hooks.connection import Connection, Refusal, saved_at
from sayso.hooks.options import HookError, Options
from sayso.hooks.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLAIM_SECONDS = 900
"""How long a call counts as running. If its client has reported nothing by then, it is recorded as released."""
REQUEST_SIZE = 20_000
"""Characters of the user's message that are recorded, which they are with every call."""
RESULT_SIZE = 100_000
"""Characters of a tool's output that are recorded."""

_HOLD_SECONDS = 25
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


class Denied(Exception):
    """The call must not run. The message is for the model."""


class Hook:
    """One event of a client. There is a method for each `Step`, which returns the answer to print."""

    def __init__(self, options: Options, event: Json) -> None:
        self._options = options
        self._event = event
        self._client = CLIENTS[options.client]
        self._thread: str = self._field("session_id", str)
        self._session = Session(saved_at(options), options.agent, self._thread)
        self.pause: str | None = None
        """The pause that the hook is waiting on."""

    def prompt(self) -> Json:
        self._session.begin_turn(_for_the_record(self._field("prompt", str), REQUEST_SIZE))
        return {}

    def before(self) -> Json:
        name, args = self._field("tool_name", str), self._field("tool_input", dict)
        call, claim = self._obtain(name, args)
        if claim is None:
            raise Denied(_why_not_run(call))

        remark = _remark(call) if call["edited"] else None
        note = {"call": call["id"], "claim": claim, "remark": remark}
        self._session.note_release(self._event.get("tool_use_id"), self._fingerprint(call["args"]), note)
        return self._client.allow(call["args"] if remark or call["args"] != args else None, remark)

    def permission(self) -> Json:
        args = self._field("tool_input", dict)
        return CODEX.skip_prompt(args) if self._session.is_released(self._fingerprint(args)) else {}

    def after(self) -> Json:
        fingerprint = self._fingerprint(self._field("tool_input", dict))
        if not (note := self._session.take_release(self._event.get("tool_use_id"), fingerprint)):
            return {}
        kind, value = self._client.outcome(self._event)
        report = {"claim": note["claim"], kind: _for_the_record(value, RESULT_SIZE)}
        answer = self._client.after(note["remark"])
        try:
            Connection(self._options).request(f"/api/calls/{note['call']}/result", report)
        except HookError as error:
            return answer | {"systemMessage": f"sayso could not record the outcome of this call. {error}"}
        return answer

    def _obtain(self, name: str, args: Json) -> tuple[Json, str | None]:
        """Propose the call and follow it. Returns it with this hook's claim, or with none if it ended unrun."""
        connection, claim = Connection(self._options), f"hook-{os.urandom(12).hex()}"
        terms = {"claim": claim, "seconds": CLAIM_SECONDS, "report": False}
        essential = self._essential(args)
        proposal = terms | {
            "agent": self._options.agent,
            "thread": self._thread,
            **self._session.turn(),
            "cwd": self._field("cwd", str),
            "name": name,
            # A retry is recognised by `args`. People approve `converted`, and that is what runs.
            "args": essential,
            "converted": None if essential == args else args,
            "schema": _schema(args, required=list(essential)),
        }
        call = connection.request("/api/calls", proposal)
        while call["claim"] != claim:
            path = f"/api/calls/{call['id']}"
            if call["pause"]:
                self._wait_on(call["pause"]["id"], connection)
                call = connection.request(f"{path}?wait={_HOLD_SECONDS}", hold=_HOLD_SECONDS)
            elif call["status"] == "approved":
                if call["edited"] or call["args"] != args:
                    _require_readable_answers(self._client)
                try:
                    call |= connection.request(f"{path}/claim", terms)
                except Refusal as refusal:
                    if refusal.status != 409:
                        raise
                    call = connection.request(path)
            elif call["started_at"]:  # the same call was made twice at once, and the other got this approval
                time.sleep(0.1)
                call = connection.request("/api/calls", proposal)
            else:
                return call, None
        return call, claim

    def _wait_on(self, pause: str, connection: Connection) -> None:
        is_new, self.pause = pause != self.pause, pause
        if is_new and self._options.show:
            connection.prepare_local_server(pause)

    def _essential(self, args: Json) -> Json:
        incidental = self._client.incidental.get(self._event["tool_name"], ())
        return {name: value for name, value in args.items() if name not in incidental}

    def _fingerprint(self, args: Json) -> str:
        return storage.digest(self._field("tool_name", str), self._essential(args))

    def _field(self, name: str, kind: type) -> Any:
        if not isinstance(value := self._event.get(name), kind):
            raise HookError(f"The client's input has no {name} of the type {_JSON_TYPES[kind]}.")
        return value


def _schema(args: Json, required: list[str]) -> Json:
    """Clients send no schema, and may ignore an argument that an edit adds or drops. So an edit changes only values."""
    types = {
        name: {} if value is None else {"type": _JSON_TYPES[type(value)]} for name, value in args.items()
    }
    return {"type": "object", "properties": types, "required": required, "additionalProperties": False}


def _for_the_record(value: Any, size: int) -> Any:
    """The value as valid Unicode or, if it is longer than `size`, the start of its text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.encode(errors="replace").decode()
    if len(text) > size:
        return f"{text[:size]}\n[Cut here, from {len(text):,} characters.]"
    return text if isinstance(value, str) else json.loads(text)


def _require_readable_answers(client: Client) -> None:
    from sayso.hooks.shell import why_unreadable

    if problem := why_unreadable(client):
        raise HookError(problem)


def _remark(call: Json) -> str | None:
    from sayso.gate import outcomes
    from sayso.records import Call

    return outcomes.remark(Call.model_validate(call))


def _why_not_run(call: Json) -> str:
    from sayso.gate import outcomes
    from sayso.records import Call

    told = outcomes.told(Call.model_validate(call))
    text = told if isinstance(told, str) else json.dumps(told)
    answered = "A reviewer answered in place of this call, so it did not run. Use this as its result: "
    return answered + text if call["status"] == "answered" else text
