"""What the four contenders share. Each is a small application that starts a run and answers its questions.

It keeps the run in `folder` and nothing in memory, so a new instance is a restart or a deploy. Its model proposes
one refund, with the arguments `proposal`, and then ends the run.
"""

from dataclasses import dataclass, field
from pathlib import Path

from sayso.testing import ScriptedModel, call


@dataclass(frozen=True)
class Question:
    """What a reviewer is shown about a call that waits."""

    id: str
    args: dict
    may_have_run: bool = False


@dataclass
class Application:
    folder: Path
    tool: object
    needs_approval: bool = True
    proposal: dict = field(default_factory=dict)
    sent_to_model: str = ""

    def langchain_model(self):
        def reply(messages):
            self.sent_to_model = str([(each.text, getattr(each, "tool_calls", "")) for each in messages])
            return "Done." if messages[-1].type == "tool" else call("refund", **self.proposal)

        return ScriptedModel(reply)
