"""A deepagents agent whose sub-agent refunds orders, given approvals. The lines that are sayso's are marked."""

import sys

from deepagents import create_deep_agent

import sayso
from sayso.testing import ScriptedModel, call

ORDERS = {"A-7": 500}
REFUNDS = []


def look_up(order: str) -> str:
    """Say what was paid for an order."""
    return f"{ORDERS[order]} was paid for {order}."


def refund(order: str, amount: int) -> str:
    """Refund some or all of an order."""
    REFUNDS.append((order, amount))
    return f"Refunded {amount} for {order}."


def build(model, **options):
    billing = {
        "name": "billing",
        "description": "Looks up orders and refunds them.",
        "system_prompt": "You handle refunds. Look an order up before you refund it.",
        "tools": [look_up, refund],
    }
    graph = create_deep_agent(model, system_prompt="You run a support desk.", subagents=[billing], **options)
    return sayso.Agent("support", graph=graph, policy=sayso.Policy(ask=["refund"]))  # sayso's


def respond(messages):
    """Stands in for a model, in both agents."""
    last = messages[-1]
    if last.type == "human" and "You handle refunds" in messages[0].text:
        return call("look_up", order="A-7")
    if last.type == "human":
        return call("task", subagent_type="billing", description="Refund order A-7.")
    return call("refund", order="A-7", amount=500) if last.name == "look_up" else last.text


if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else ScriptedModel(respond)
    run = sayso.run(build(model), "Order A-7 arrived broken.")  # sayso's, in place of graph.invoke(…)
    print(run.output or run.error or run.status, REFUNDS, sep="\n")
