"""Users' graphs, each with a run that stops halfway."""

import asyncio

from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import interrupt

import sayso
from sayso.testing import ScriptedModel, call

ORIGIN = "released graphs"


def agents(ran, *, deployed=False):
    """Each tool adds its name to `ran`. With `deployed`, every graph has other edges than it had."""

    def mail(to: str) -> str:
        """Mail the invoice."""
        ran.append("mail")
        return "mailed"

    def pay(amount: int) -> str:
        """Pay the invoice."""
        ran.append("pay")
        return "paid"

    async def slow_mail() -> str:
        """Mail the invoice, while the process shuts down."""
        ran.append("slow_mail")
        await asyncio.sleep(1)
        return "mailed"

    def confirm() -> str:
        """Ask the user."""
        return interrupt("Go on?")

    async def delegate() -> str:
        """Hand the invoice to the clerk."""
        return (await clerk.ainvoke({"messages": "Bill."}))["messages"][-1].text

    def model(*calls):
        calls = calls or (call("mail", to="ann"), call("pay", amount=40))
        return ScriptedModel([list(calls), lambda messages: messages[-1].text])

    def edges(builder, node, joined=False):
        if joined != deployed:
            builder.add_node("x", lambda state: {}).add_node("y", lambda state: {}).add_edge(["x", "y"], node)
        return builder

    def loop(model, tools, joined=False):
        builder = StateGraph(MessagesState).add_node("tools", sayso.toolbox(tools))
        builder.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, "think").add_edge("tools", "think")
        return edges(builder.add_conditional_edges("think", tools_condition), "tools", joined)

    def around(node):
        return edges(StateGraph(MessagesState).add_node("node", node).add_edge(START, "node"), "node")

    clerk = create_agent(model(), [mail, pay], middleware=[sayso.GateMiddleware()])
    graphs = {
        "toolbox": loop(model(), [mail, pay]),
        "joined": loop(model(), [mail, pay], joined=True),
        "subgraph": around(loop(model(), [mail, pay]).compile()),
        "middleware": around(clerk),
        "question": around(lambda state: {"messages": [("ai", interrupt("Go on?"))]}),
        "tool question": loop(model(call("confirm")), [confirm]),
        "sub-agent": loop(model(call("mail", to="bob"), call("delegate")), [delegate]),
        "shutdown": loop(model(call("slow_mail")), [slow_mail]),
    }
    policies = {
        "question": {},
        "shutdown": {},
        "tool question": {"idempotent": ["confirm"]},
        "sub-agent": {"ask": ["pay"], "idempotent": ["delegate"]},
    }
    return [
        sayso.Agent(name, graph=graph, policy=sayso.Policy(**policies.get(name, {"ask": ["pay"]})))
        for name, graph in graphs.items()
    ]


async def fill(db):
    ran = []
    async with sayso.Runtime(agents(ran), db=db, origin=ORIGIN) as runtime:
        for agent in runtime.agents:
            run = await runtime.start(agent.name, "Go.")
            if agent.name != "shutdown":
                assert (await runtime.wait(run.id)).status == "paused"
        while "slow_mail" not in ran:
            await asyncio.sleep(0.01)
