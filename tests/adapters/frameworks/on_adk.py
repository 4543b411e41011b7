import asyncio
from typing import Any

from google.adk.agents import Agent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.sessions import Session
from google.genai import types

from sayso.adapters.adk import Approvals, resume
from tests.adapters.frameworks.scripts import REQUEST, Ran, Scripted


class Model(BaseLlm):
    reply: Any

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        calls = self.reply([each.function_response.response for each in parts if each.function_response])
        made = [types.Part(function_call=types.FunctionCall(**each._asdict())) for each in calls]
        yield LlmResponse(content=types.Content(role="model", parts=made or [types.Part(text="Done.")]))


class Driver(Scripted):
    def model(self):
        return Model(model="gemini-3.8-flash", reply=self.reply)

    def agent(self, **more):
        return Agent(**{"name": "support", "model": self.model(), "tools": self.tools} | more)

    def start(self, agent=None):
        return asyncio.run(self._run(agent, None))

    def go_on(self, saved, flagged=False, agent=None):
        """`resume` always says "confirmed", so there is no other flag to set."""
        return asyncio.run(self._run(agent, Session.model_validate_json(saved)))

    async def _run(self, agent, earlier):
        plugins = [Approvals(self.gate, **self.settings)]
        runner = InMemoryRunner(app=App(name="shop", root_agent=agent or self.agent(), plugins=plugins))
        sessions, whose = runner.session_service, {"app_name": "shop", "user_id": "ada"}
        session = await sessions.create_session(**whose, session_id=earlier and earlier.id)
        for event in earlier.events if earlier else ():
            await sessions.append_event(session, event)
        message = resume(earlier.events) if earlier else types.UserContent(REQUEST)
        try:
            async for _ in runner.run_async(user_id="ada", session_id=session.id, new_message=message):
                pass
        finally:
            self.session = await sessions.get_session(**whose, session_id=session.id)
        return Ran(self.told, self.session.model_dump_json() if resume(self.session.events) else None)
