"""The tools, the model and the graph that the released settings name."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import sayso
from sayso.testing import ScriptedModel, call

ran = []
"""Each tool adds its name and its argument."""

CALLS = {
    "hello": [],
    "delegate": [call("support", task="note")],
    "note": [call("note", text="Hello.")],
    "rude": [call("note", text="Idiot.")],
    "loop": [call("note", text="Again."), call("note", text="Again.")],
    "cancel": [call("cancel", order="A-7")],
    "cancel another": [call("cancel", order="B-8")],
    "refund": [call("refund", amount=900)],
    "ship": [call("ship", order="A-7")],
    "charge": [call("charge", amount=5)],
    "sign in": [call("sign_in", password="swordfish")],
}
"""What the model calls for each input, one call to a reply."""


def obey(messages):
    asked = max(place for place, message in enumerate(messages) if message.type == "human")
    made = sum(message.type == "tool" for message in messages[asked:])
    left = CALLS[messages[asked].text][made:]
    return left[0] if left else "Done."


def note(text: str) -> str:
    """Add a note to the order."""
    ran.append(("note", text))
    return "Noted."


def cancel(order: str) -> str:
    """Cancel an order."""
    ran.append(("cancel", order))
    return "Cancelled."


def refund(amount: int) -> str:
    """Pay money back."""
    ran.append(("refund", amount))
    return "Refunded."


def ship(order: str) -> str:
    """Ship an order."""
    ran.append(("ship", order))
    return "Shipped."


def charge(amount: int) -> str:
    """Take a payment, through a provider that does not answer."""
    ran.append(("charge", amount))
    raise sayso.UnknownOutcome("The provider did not answer.")


def sign_in(password: str) -> str:
    """Sign in to the carrier's site."""
    ran.append(("sign_in", password))
    return "Signed in."


def is_rude(call, state):
    return "The note is rude." if call.args.get("text") == "Idiot." else None


class Survey(TypedDict, total=False):
    topic: str
    spent: sayso.Usage
    """One of sayso's records, which the checkpoint names by its module."""
    answer: str


def ask(state: Survey):
    return {"answer": f"{interrupt('Go on?')}, after {state['spent'].tokens} tokens"}


model = ScriptedModel(obey)
tools = [note, cancel, refund, ship, charge, sign_in]
survey = StateGraph(Survey).add_sequence([("count", lambda state: {"spent": sayso.Usage(tokens=7)}), ask])
survey.add_edge(START, "count")
