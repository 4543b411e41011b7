"""Words the runs of a thread as AG-UI's messages, and as the events that build those messages."""

from collections.abc import Iterable

from ag_ui import core

from sayso.gate.outcomes import has_result
from sayso.records import Call, CallEvent, Event, MessageEvent, Run, TextEvent
from sayso.tools.results import as_text

OURS = "sayso-"
"""Every message that sayso sends has an id that starts with this. A client's new message has none."""

_UNFINISHED = ("waiting", "approved", "running")


class Conversation:
    """What the user asked, what the agent said to them, and every call with its result.

    Workers' and critics' messages are left out. Ids follow from the ledger, so each request gives the same ones.
    """

    def __init__(self) -> None:
        self._messages: dict[str, core.Message] = {}
        self._run = ""
        self._replies = 0
        self._is_writing = False

    def snapshot(self) -> core.BaseEvent:
        return core.MessagesSnapshotEvent(messages=list(self._messages.values()))

    def recall(self, run: Run, seen: Iterable[Event]) -> None:
        """Begin the thread's next run, with those of its events that need not be sent."""
        self._run, self._replies = run.id, 0
        self._keep(core.UserMessage(id=OURS + run.id, content=as_text(run.input)))
        for event in seen:
            self.add(event)

    def add(self, event: Event) -> list[core.BaseEvent]:
        """Take in an event of the run that was begun last, and return what a client has to be sent for it."""
        match event:
            case TextEvent(parent=None):
                return self._write(event.text, again=event.first)
            case MessageEvent(message=said) if said.role == "assistant" and said.parent is None:
                return [] if "step" in said.detail or not said.content else self._say(said.content)
            case CallEvent(call=call) if call.kind != "model":
                has_ended = event.status == call.status and call.status not in _UNFINISHED
                return [*self._propose(call), *([self._report(call)] if has_ended else [])]
        return []

    def end(self, run: Run) -> list[core.BaseEvent]:
        """A graph that keeps no messages has said nothing, so its output becomes its reply."""
        if run.status == "done" and not self._replies and run.output not in (None, ""):
            return self._say(as_text(run.output))
        return self._stop_writing()

    @property
    def _reply_id(self) -> str:
        return f"{OURS}{self._run}-{self._replies}"

    def _keep(self, message: core.Message) -> None:
        self._messages[message.id] = message

    def _write(self, text: str, *, again: bool = False) -> list[core.BaseEvent]:
        events: list[core.BaseEvent] = []
        if again and self._is_writing:  # the model was asked again, and only a snapshot can take text back
            events += [*self._stop_writing(), self.snapshot()]
        if not self._is_writing:
            events.append(core.TextMessageStartEvent(message_id=self._reply_id, role="assistant"))
        self._is_writing = True
        return [*events, core.TextMessageContentEvent(message_id=self._reply_id, delta=text)]

    def _stop_writing(self) -> list[core.BaseEvent]:
        was_writing, self._is_writing = self._is_writing, False
        return [core.TextMessageEndEvent(message_id=self._reply_id)] if was_writing else []

    def _say(self, text: str) -> list[core.BaseEvent]:
        events = [*([] if self._is_writing else self._write(text)), *self._stop_writing()]
        self._keep(core.AssistantMessage(id=self._reply_id, content=text))
        self._replies += 1
        return events

    def _propose(self, call: Call) -> list[core.BaseEvent]:
        id, args = OURS + call.id, as_text(call.args)
        is_known = id in self._messages
        made = core.ToolCall(id=call.id, function=core.FunctionCall(name=call.name, arguments=args))
        self._keep(core.AssistantMessage(id=id, tool_calls=[made]))  # again each time, since it may be edited
        if is_known:
            return []
        return [
            core.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.name, parent_message_id=id),
            core.ToolCallArgsEvent(tool_call_id=call.id, delta=args),
            core.ToolCallEndEvent(tool_call_id=call.id),
        ]

    def _report(self, call: Call) -> core.BaseEvent:
        id = f"{OURS}{call.id}-result"
        content = as_text(
            call.result if has_result(call) else {"status": call.status, "message": call.message}
        )
        self._keep(core.ToolMessage(id=id, tool_call_id=call.id, content=content))
        return core.ToolCallResultEvent(message_id=id, tool_call_id=call.id, content=content, role="tool")
