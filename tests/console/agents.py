"""What the server under test runs: the bundled agents, and a few whose calls the tests choose."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypedDict

from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field, field_validator

import sayso
from sayso import examples
from sayso.testing import ScriptedModel, call, reply
from tests.effects import Effects
from tests.tools.servers import filesystem

effects = Effects("effects.jsonl")

REFUND = "Order 4417 arrived with a cracked screen. Please refund it in full."
BOOKING = "Book me on the morning flights from JFK to Seattle on 20 May, and use my certificate first."
REWRITE = "Change the return window in returns.md to 30 days."
PATCH = """*** Begin Patch
*** Update File: returns.py
@@ def window():
-DAYS = 14
+DAYS = 30
 return DAYS
*** Delete File: old.py
*** End Patch"""
REQUESTS = {
    REFUND: [
        "The order was delivered and is inside the return window, so I will refund it.",
        call("refund", order=4417, amount=249.0, reason="damaged"),
    ],
    BOOKING: call(
        "book_reservation",
        user_id="customer_3668",
        origin="JFK",
        destination="SEA",
        cabin="economy",
        flights=[{"flight_number": number, "date": "2027-05-20"} for number in ("SA136", "SA039")],
        payment_methods=[
            {"payment_id": "certificate_75", "amount": 250},
            {"payment_id": "card_44", "amount": 5},
        ],
        total_baggages=3,
    ),
    REWRITE: call(
        "edit_file",
        path="returns.md",
        edits=[
            {
                "oldText": "# Returns\nItems may go back within 14 days.",
                "newText": "# Returns\nItems may go back within 30 days.",
            }
        ],
    ),
}


def obey(messages):
    """Makes the call that a request spells as JSON or stands for, and then repeats its result."""
    last = messages[-1]
    if not isinstance(last, HumanMessage):
        return f"Result: {last.text}"
    if last.text.startswith("{"):
        asked = json.loads(last.text)
        return call(asked["name"], **asked["args"])
    return REQUESTS.get(last.text, last.text)


def refund(
    order: int, amount: float, reason: Literal["damaged", "late", "goodwill"], notify: bool = True
) -> str:
    """Send money back to the card that paid for an order."""
    effects.add("refund", order=order, amount=amount, reason=reason, notify=notify)
    return f"Refunded ${amount:.2f} for order {order}."


def order_facts(args) -> dict:
    return {"total": 249.0, "delivered": "3 days ago", "earlier_refunds": 0}


class Flight(BaseModel):
    flight_number: str
    date: str = Field(pattern=r"^\d{4}-\d\d-\d\d$")


class Payment(BaseModel):
    payment_id: str
    amount: int = Field(ge=1)


def book_reservation(
    user_id: str,
    origin: str,
    destination: str,
    cabin: Literal["basic_economy", "economy", "business"],
    flights: list[Flight],
    payment_methods: list[Payment],
    total_baggages: int,
    insurance: bool = False,
    remark: str | None = None,
) -> str:
    """Book flights, and charge the payment methods in order."""
    effects.add(
        "book_reservation",
        cabin=cabin,
        flights=[flight.flight_number for flight in flights],
        amounts=[payment.amount for payment in payment_methods],
        insurance=insurance,
        remark=remark,
    )
    return "Booked."


def store(text: str = "", number: int = 0, data: Any = None) -> str:
    """Keep values exactly as they are given."""
    effects.add("store", text=text, number=number, data=data)
    return "Stored."


def wire(amount: int) -> str:
    """Wire money to a supplier."""
    effects.add("wire", amount=amount)
    raise sayso.UnknownOutcome("The bank did not answer in time.")


class Share(BaseModel):
    account: str
    amount: Decimal
    insured: bool = True

    @field_validator("account")
    @classmethod
    def in_capitals(cls, account):
        return account.upper()


def transfer(amount: Decimal, shares: list[Share], fee: Decimal | None = None, notify: bool = True) -> str:
    """Move money, in shares to several accounts."""
    parts = [[share.account, str(share.amount), share.insured] for share in shares]
    effects.add("transfer", amount=str(amount), shares=parts, fee=str(fee), notify=notify)
    return "Moved."


def sign_in(user: str, password: str, pin: int) -> str:
    """Sign a user in."""
    effects.add("sign_in", user=user, password=password, pin=pin)
    return f"Welcome, {user}. Your password is {password}."


def poll(job: str) -> str:
    """Look at a job's status."""
    return "pending"


class Hesitant(ScriptedModel):
    """Streams half of its reply, and the rest once the file `go-on` is there."""

    async def _astream(self, messages, *args, **settings):
        yield ChatGenerationChunk(message=AIMessageChunk("The first half, "))
        while not Path("go-on").exists():
            await asyncio.sleep(0.02)
        yield ChatGenerationChunk(message=AIMessageChunk("and the second."))


def spend(messages):
    done = len(messages) > 4
    return reply("Finished." if done else call("store", number=len(messages)), usage=(500, 100))


class Event(TypedDict, total=False):
    topic: str
    date: str


def ask_date(event: Event) -> Event:
    return {"date": interrupt(f"When is {event['topic']}?")}


rules = [
    sayso.Rule(
        tool="refund",
        facts=order_facts,
        when="args.amount > 100.0",
        then="ask",
        reason="Refunds over $100 need two people from finance.",
        reviewers=["finance"],
        approvals=2,
        expires_after="1h",
    )
]
coding_rules = [
    sayso.Rule(commands="ls *", then="allow"),
    sayso.Rule(
        "deploy",
        reviewers=["release"],
        escalate={"after": "1s", "tell": ["oncall"], "reviewers": ["finance"]},
    ),
]
runtime = sayso.Runtime(
    [
        *examples.agents(),
        sayso.Agent(
            "support",
            description="Handles orders, refunds and bookings.",
            model=ScriptedModel(obey),
            tools=[refund, book_reservation, store, wire, transfer],
            policy=sayso.Policy(ask=["book_reservation", "store", "transfer"], rules=rules),
        ),
        sayso.Agent(
            "editor",
            model=ScriptedModel(obey),
            tools=[filesystem(Path.cwd())],
            policy=sayso.Policy(default="ask"),
        ),
        sayso.Agent(
            "treasurer",
            model=ScriptedModel([call("wire", amount=900), "Finished."]),
            tools=[wire],
            policy=sayso.Policy(rules=[sayso.Rule("wire", reviewers=["finance"], approvals=2)]),
        ),
        sayso.Agent(
            "spender",
            model=ScriptedModel(spend),
            tools=[store],
            policy=sayso.Policy(budget=sayso.Budget(tokens=1000)),
        ),
        sayso.Agent(
            "poller",
            model=ScriptedModel(lambda _: call("poll", job="build")),
            tools=[poll],
            policy=sayso.Policy(repeats=3),
        ),
        sayso.Agent(
            "curious", graph=StateGraph(Event).add_node(ask_date).set_entry_point("ask_date").compile()
        ),
        sayso.Agent(
            "hasty",
            model=ScriptedModel([call("store"), "Too late."]),
            tools=[store],
            policy=sayso.Policy(rules=[sayso.Rule("store", expires_after="1s")]),
        ),
        sayso.ExternalAgent("coder", policy=sayso.Policy(default="ask", allow=["get_*"], rules=coding_rules)),
        sayso.ExternalAgent("airline", policy=sayso.Policy(ask=["book_*", "cancel_*", "update_*", "send_*"])),
        sayso.Agent(
            "doorman",
            model=ScriptedModel(obey),
            tools=[sign_in],
            policy=sayso.Policy(ask=["sign_in"], sensitive={"arguments": ["password", "pin"]}),
        ),
        sayso.Agent("hesitant", model=Hesitant([])),
        sayso.Agent(
            "flaky", model=ScriptedModel([ValueError("The provider refused the request."), "Back again."])
        ),
    ]
)
