from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from tests.comparison.application import Application, Question


class LangChain(Application):
    """With its safest settings: answers go to one call by its id, and each step is saved before the next."""

    config = {"configurable": {"thread_id": "shop"}}

    @asynccontextmanager
    async def agent(self):
        review = HumanInTheLoopMiddleware({"refund": self.needs_approval}, interrupt_mode="per_call")
        async with AsyncSqliteSaver.from_conn_string(str(self.folder / "checkpoints.db")) as saver:
            yield create_agent(self.langchain_model(), [self.tool], middleware=[review], checkpointer=saver)

    async def invoke(self, input):
        async with self.agent() as agent:
            await agent.ainvoke(input, self.config, durability="sync")

    async def start(self):
        await self.invoke({"messages": [("user", "Refund it.")]})

    async def recover(self):
        await self.invoke(None)

    async def questions(self):
        async with self.agent() as agent:
            state = await agent.aget_state(self.config)
        return [Question(each.id, each.value["args"]) for each in state.interrupts]

    async def approve(self, question, by="first"):
        await self.decide(question, type="approve")

    async def reject(self, question):
        await self.decide(question, type="reject")

    async def edit(self, question, args):
        await self.decide(question, type="edit", edited_action={"name": "refund", "args": args})

    async def decide(self, question, **decision):
        if question in await self.questions():
            await self.invoke(Command(resume={question.id: decision}))
