"""A LangGraph graph that cancels orders, given approvals. The lines that differ from plain LangGraph are marked."""

import sys

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import sayso
from sayso.testing import ScriptedModel, call

ORDERS = {"A-1": "open", "A-2": "open"}


def list_orders() -> dict[str, str]:
    """Each order, with its status."""
    return ORDERS


def cancel_order(order: str) -> str:
    """Cancel an order."""
    if order not in ORDERS:
        raise LookupError(f"there is no order {order}")
    ORDERS[order] = "cancelled"
    return f"{order} is cancelled."


def build(model):
    tools = [list_orders, cancel_order]
    bound = model.bind_tools(tools)

    async def assistant(state: MessagesState):
        return {"messages": [await bound.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState)
    builder.add_node(assistant)
    builder.add_node("tools", sayso.toolbox(tools))  # was ToolNode(tools)
    builder.add_edge(START, "assistant")
    builder.add_conditional_edges("assistant", tools_condition)
    builder.add_edge("tools", "assistant")
    return sayso.Agent("orders", graph=builder, policy=sayso.Policy(ask=["cancel_order"]))  # was compile()


def scripted():
    """Stands in for a model: two fixed calls, and then it repeats the last result."""
    return ScriptedModel([call("list_orders"), call("cancel_order", order="A-1"), lambda seen: seen[-1].text])


if __name__ == "__main__":
    model = init_chat_model(sys.argv[1]) if sys.argv[1:] else scripted()
    run = sayso.run(build(model), "Cancel my first order.")  # was graph.invoke(…)
    print(run.output or run.error or run.status, ORDERS, sep="\n")
