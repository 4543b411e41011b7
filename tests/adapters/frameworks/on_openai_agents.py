import asyncio

import agents
from agents import Agent, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from sayso.adapters.openai_agents import Approvals, resume
from tests.adapters.frameworks.scripts import REQUEST, Ran, Scripted

agents.set_tracing_disabled(True)


class Driver(Scripted):
    def model(self):
        def respond(request):
            results = [each["output"] for each in request.input if each.get("type") == "function_call_output"]
            calls = [function_call(name, args, call_id=id or "") for name, args, id in self.reply(results)]
            return calls or [assistant_message("Done.")]

        return ScriptedModel([ModelStep.respond(respond) for _ in range(10)])

    def agent(self):
        tools = [function_tool(each) if callable(each) else each for each in self.tools]
        return Approvals(self.gate, **self.settings).add_to(Agent("support", model=self.model(), tools=tools))

    def start(self):
        return self._ran(asyncio.run(Runner.run(self.agent(), REQUEST)))

    def go_on(self, saved, flagged=False):
        async def run():
            state = await RunState.from_string(agent := self.agent(), saved)
            for each in state.get_interruptions() if flagged else ():
                state.approve(each, always_approve=True)
            return await Runner.run(agent, state if flagged else resume(state))

        return self._ran(asyncio.run(run()))

    def _ran(self, result):
        return Ran(self.told, result.to_state().to_string() if result.interruptions else None)
