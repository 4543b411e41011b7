import json

import agents
from agents import testing as openai_testing

from tests.comparison.application import Application, Question

agents.set_tracing_disabled(True)


class OpenAIAgents(Application):
    """Storage is the application's job. This one saves the state whenever the run pauses or ends."""

    edit = None  # `RunState` has `approve` and `reject`, and neither takes arguments for the tool.

    def agent(self, *replies):
        model = openai_testing.ScriptedModel([*replies, [openai_testing.assistant_message("Done.")]])
        tool = agents.function_tool(self.tool, needs_approval=self.needs_approval)
        return agents.Agent(name="shop", model=model, tools=[tool])

    async def run(self, agent, input):
        result = await agents.Runner.run(agent, input)
        (self.folder / "state.json").write_text(result.to_state().to_string())

    async def load(self, agent):
        return await agents.RunState.from_string(agent, (self.folder / "state.json").read_text())

    async def start(self):
        proposal = openai_testing.function_call("refund", self.proposal, call_id="call-1")
        await self.run(self.agent([proposal]), "Refund it.")

    async def recover(self):
        agent = self.agent()
        await self.run(agent, await self.load(agent))

    async def questions(self):
        state = await self.load(self.agent())
        return [Question(each.call_id, json.loads(each.arguments)) for each in state.get_interruptions()]

    async def approve(self, question, by="first"):
        await self.decide(question, agents.RunState.approve)

    async def reject(self, question):
        await self.decide(question, agents.RunState.reject)

    async def decide(self, question, decision):
        agent = self.agent()
        state = await self.load(agent)
        for each in state.get_interruptions():
            if each.call_id == question.id:
                decision(state, each)
                await self.run(agent, state)
