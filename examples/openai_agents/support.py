"""A support agent on the OpenAI Agents SDK. The three marked lines give it approvals in sayso's console."""

import sys
from pathlib import Path

from agents import Agent, Runner, function_tool

import sayso  # added
from sayso.adapters.openai_agents import Approvals  # added

ORDERS = {"A-7": {"item": "desk lamp", "paid": 500}}


@function_tool
def get_order(order: str) -> str:
    """Look up what was bought and paid."""
    return str(ORDERS.get(order, "There is no such order."))


@function_tool
def refund(order: str, amount: int) -> str:
    """Pay back all or part of an order."""
    with Path("refunds.txt").open("a") as refunds:
        print(order, amount, file=refunds)
    return f"Refunded {amount} on {order}."


agent = Agent(name="support", instructions="Help with orders. Look one up first.", tools=[get_order, refund])
Approvals(sayso.Gate("support", url="http://127.0.0.1:8000")).add_to(agent)  # added

print(Runner.run_sync(agent, " ".join(sys.argv[1:]) or "Refund order A-7.").final_output)
