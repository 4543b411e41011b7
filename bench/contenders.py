"""One approval loop in each framework, written as its docs say, and saved to disk at every pause."""

import json
import os
import time
from contextlib import contextmanager

import agents
import pydantic_ai
from agents.models.interface import Model
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import sayso
from bench.workload import Scripted

agents.set_tracing_disabled(True)


@contextmanager
def timed(work):
    """Times the run alone: building the agent and creating the tables come before it."""
    start = time.perf_counter()
    yield
    work.seconds = time.perf_counter() - start


def save(path, data):
    """For the two that leave storage to the application: one file, written over and synced."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


async def with_sayso(work, folder, pause):
    policy = sayso.Policy(ask=["fetch"] if pause else [], max_steps=work.steps + 1)
    agent = sayso.Agent(
        "bench", model=Scripted(script=lambda _: work.next_step()), tools=[work.tool()], policy=policy
    )
    async with sayso.Runtime([agent], db=folder / "ledger.db") as runtime:
        with timed(work):
            run = await runtime.wait((await runtime.start("bench", "go")).id)
            while run.status == "paused":
                await runtime.decide(run.pauses[0].id, sayso.Approve(), by="bench")
                run = await runtime.wait(run.id)
    assert run.status == "done", run.error


async def with_langchain(work, folder, pause):
    async with AsyncSqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
        await saver.setup()
        middleware = [HumanInTheLoopMiddleware(interrupt_on={"fetch": True})] if pause else []
        model = Scripted(script=lambda _: work.next_step())
        agent = create_agent(model, [work.tool()], middleware=middleware, checkpointer=saver)
        config = {"configurable": {"thread_id": "bench"}}
        with timed(work):
            state = await agent.ainvoke({"messages": [("user", "go")]}, config)
            while "__interrupt__" in state:
                state = await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)


class OpenAIScript(Model):
    def __init__(self, work):
        self.work = work

    async def get_response(self, *args, **options):
        step = self.work.next_step()
        if step is None:
            text = ResponseOutputText(type="output_text", text="done", annotations=[])
            item = ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
        else:
            arguments = json.dumps({"n": step})
            item = ResponseFunctionToolCall(
                type="function_call", call_id=f"call-{step}", name="fetch", arguments=arguments
            )
        return agents.ModelResponse(output=[item], usage=agents.Usage(), response_id=None)

    def stream_response(self, *args, **options):
        raise NotImplementedError


async def with_openai_agents(work, folder, pause):
    tool = agents.function_tool(work.tool(), needs_approval=pause)
    agent = agents.Agent(name="bench", model=OpenAIScript(work), tools=[tool])
    path = folder / "state.json"
    with timed(work):
        result = await agents.Runner.run(agent, "go", max_turns=work.steps + 2)
        while result.interruptions:
            save(path, result.to_state().to_string().encode())
            state = await agents.RunState.from_string(agent, path.read_text())
            for interruption in state.get_interruptions():
                state.approve(interruption)
            result = await agents.Runner.run(agent, state)


async def with_pydantic_ai(work, folder, pause):
    async def reply(messages, info):
        step = work.next_step()
        return ModelResponse(
            [TextPart("done") if step is None else ToolCallPart("fetch", {"n": step}, f"call-{step}")]
        )

    agent = pydantic_ai.Agent(FunctionModel(reply), output_type=[str, pydantic_ai.DeferredToolRequests])
    agent.tool_plain(requires_approval=pause)(work.tool())
    path, limits = folder / "messages.json", pydantic_ai.UsageLimits(request_limit=None)
    with timed(work):
        result = await agent.run("go", usage_limits=limits)
        while isinstance(result.output, pydantic_ai.DeferredToolRequests):
            save(path, result.all_messages_json())
            approvals = {call.tool_call_id: True for call in result.output.approvals}
            result = await agent.run(
                message_history=ModelMessagesTypeAdapter.validate_json(path.read_bytes()),
                deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=approvals),
                usage_limits=limits,
            )


CONTENDERS = {
    "sayso": with_sayso,
    "LangChain": with_langchain,
    "OpenAI Agents": with_openai_agents,
    "pydantic-ai": with_pydantic_ai,
}
