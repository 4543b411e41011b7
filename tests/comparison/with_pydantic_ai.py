import json

import pydantic_ai
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.comparison.application import Application, Question


class PydanticAI(Application):
    """Storage is the application's job. This one saves the messages whenever the run pauses or ends."""

    async def reply(self, messages, info):
        self.sent_to_model = str([message.parts for message in messages])
        is_first = len(messages) == 1
        return ModelResponse(
            [ToolCallPart("refund", self.proposal, "call-1") if is_first else TextPart("Done.")]
        )

    async def run(self, *prompt, **resuming):
        agent = pydantic_ai.Agent(
            FunctionModel(self.reply), output_type=[str, pydantic_ai.DeferredToolRequests]
        )
        agent.tool_plain(requires_approval=self.needs_approval)(self.tool)
        result = await agent.run(*prompt, **resuming)
        waiting = getattr(result.output, "approvals", [])
        (self.folder / "messages.json").write_bytes(result.all_messages_json())
        (self.folder / "waiting.json").write_text(
            json.dumps({each.tool_call_id: each.args_as_dict() for each in waiting})
        )

    async def start(self):
        await self.run("Refund it.")

    async def recover(self):
        """A run that has paused has ended, so there is nothing to carry on without an answer."""

    async def questions(self):
        return [Question(*each) for each in json.loads((self.folder / "waiting.json").read_text()).items()]

    async def approve(self, question, by="first"):
        await self.decide(question, pydantic_ai.ToolApproved())

    async def reject(self, question):
        await self.decide(question, pydantic_ai.ToolDenied())

    async def edit(self, question, args):
        await self.decide(question, pydantic_ai.ToolApproved(override_args=args))

    async def decide(self, question, decision):
        if question in await self.questions():
            await self.run(
                message_history=ModelMessagesTypeAdapter.validate_json(
                    (self.folder / "messages.json").read_bytes()
                ),
                deferred_tool_results=pydantic_ai.DeferredToolResults(approvals={question.id: decision}),
            )
