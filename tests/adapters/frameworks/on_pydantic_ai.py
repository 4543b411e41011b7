import asyncio
import pickle

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import FunctionModel

from sayso.adapters.pydantic_ai import Approvals, resume
from tests.adapters.frameworks.scripts import REQUEST, Ran, Scripted


class Driver(Scripted):
    def model(self):
        def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            calls = self.reply(
                [each.model_response_str() for each in parts if isinstance(each, ToolReturnPart)]
            )
            made = [ToolCallPart(name, args, id or "") for name, args, id in calls]
            return ModelResponse(made or [TextPart("Done.")])

        return FunctionModel(respond)

    def agent(self, *capabilities, **more):
        capabilities = [Approvals(self.gate, **self.settings), *capabilities]
        more = {"output_type": [str, DeferredToolRequests]} | more
        return Agent(self.model(), tools=self.tools, capabilities=capabilities, **more)

    def start(self):
        return self._ran(asyncio.run(self.agent().run(REQUEST)))

    def go_on(self, saved, flagged=False):
        messages, requests = pickle.loads(saved)
        results = requests.build_results(approve_all=True) if flagged else resume(requests)
        history = ModelMessagesTypeAdapter.validate_json(messages)
        return self._ran(
            asyncio.run(self.agent().run(message_history=history, deferred_tool_results=results))
        )

    def _ran(self, result):
        paused = isinstance(result.output, DeferredToolRequests)
        return Ran(self.told, pickle.dumps((result.all_messages_json(), result.output)) if paused else None)
