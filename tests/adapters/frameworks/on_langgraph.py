import asyncio
import pickle
import uuid

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from sayso.adapters.langgraph import Approvals
from sayso.testing import ScriptedModel
from tests.adapters.frameworks.scripts import REQUEST, Ran, Scripted


class Driver(Scripted):
    """`create_agent`, invoked synchronously, where each call is a task of its own."""

    def respond(self, messages):
        calls = self.reply([each.content for each in messages if isinstance(each, ToolMessage)])
        return AIMessage("" if calls else "Done.", tool_calls=[each._asdict() for each in calls])

    def graph(self, saver=None, after=()):
        middleware = [Approvals(self.gate, **self.settings), *after]
        return create_agent(
            ScriptedModel(self.respond), self.tools, middleware=middleware, checkpointer=saver
        )

    def invoke(self, graph, given, config):
        return graph.invoke(given, config)

    def start(self):
        return self._run(InMemorySaver(), {"messages": [("user", REQUEST)]}, str(uuid.uuid4()))

    def go_on(self, saved, flagged=False):
        saver = InMemorySaver()
        thread, checkpoints, writes, blobs, interrupts = pickle.loads(saved)
        saver.storage[thread].update(checkpoints)
        saver.writes.update(writes)
        saver.blobs.update(blobs)
        approval = {"decisions": [{"type": "approve"}]}
        return self._run(
            saver, Command(resume=dict.fromkeys(interrupts, approval)) if flagged else None, thread
        )

    def _run(self, saver, given, thread):
        output = self.invoke(self.graph(saver), given, {"configurable": {"thread_id": thread}})
        interrupts = [each.id for each in output.get("__interrupt__", ())]
        state = (thread, dict(saver.storage[thread]), dict(saver.writes), dict(saver.blobs), interrupts)
        return Ran(self.told, pickle.dumps(state) if interrupts else None)


class ToolNodeDriver(Driver):
    """A graph of one's own, invoked asynchronously, where one task makes all of a reply's calls."""

    def graph(self, saver=None):
        builder = StateGraph(MessagesState)
        builder.add_node("model", lambda state: {"messages": [self.respond(state["messages"])]})
        builder.add_node("tools", Approvals(self.gate, **self.settings).tool_node(self.tools))
        builder.add_edge(START, "model").add_edge("tools", "model")
        return builder.add_conditional_edges("model", tools_condition).compile(saver)

    def invoke(self, graph, given, config):
        return asyncio.run(graph.ainvoke(given, config))
