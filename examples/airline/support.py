"""An airline's support agent. It refunds small fares on its own, and finance approves the large ones."""

import re

import sayso
from sayso.testing import ScriptedModel, call


def _own(booking: str, context: sayso.Context) -> dict | None:
    """The customer comes from the sign-in, so nothing said to the model reaches someone else's booking."""
    found = context.deps.get(booking)
    return found if found and found["customer"] == context.context["customer"] else None


def refund(booking: str, context: sayso.Context) -> str:
    """Cancel one of the customer's bookings and pay its fare back."""
    if not (found := _own(booking, context)):
        return f"You have no booking {booking}."
    if found["refunded"]:
        return f"{booking} has been refunded already."
    found["refunded"] = True  # a payment provider would get context.call_id as its idempotency key
    return f"Refunded ${found['fare']} for {booking}."


def booking_facts(booking: str, context: sayso.Context) -> dict:
    """What the rule and the reviewer go by. It comes from the airline's records, not from the model."""
    return _own(booking, context) or {"fare": 0}


def stand_in(messages):
    """Rules in place of a model, so that this runs with no key."""
    if messages[-1].type == "tool":
        return messages[-1].text
    booking = re.search(r"\b[A-Z]{3}\d{3}\b", messages[-1].text.upper())
    return call("refund", booking=booking[0]) if booking else "Which booking should I refund?"


def agent(model: str | None) -> sayso.Agent:
    large = sayso.Rule(
        tool="refund",
        facts=booking_facts,
        when="facts.fare > 200",
        then="ask",
        reason="Refund over $200",
        reviewers=["finance"],
        expires_after="2d",
    )
    return sayso.Agent(
        "support",
        model=model or ScriptedModel(stand_in, model_name="rules, not a model"),
        prompt="You help an airline's customers with refunds.",
        tools=[refund],
        policy=sayso.Policy(rules=[large]),
    )
