"""An agent that handles secrets, and spills them wherever an agent can."""

import json

from pydantic import BaseModel

import sayso
from sayso.testing import call, reply
from tests.server.harness import Streaming

PASSWORD, KEY, PIN = 'correct "horse" battery', "sk_live_9f8e7d6c5b4a", 48151623
CARDS = ["4111111111111111", "5500005555555559"]
WORDS = ["horse", "9f8e7d6c5b4a", str(PIN), *CARDS]
ARGS = {
    "user": "ann",
    "password": PASSWORD,
    "pin": PIN,
    "cards": [{"label": "visa", "number": CARDS[0]}, {"label": "master", "number": CARDS[1]}],
    "memo": f"use {KEY} today",
}
SENSITIVE = {"arguments": ["password", "pin", "cards.number"], "patterns": [r"sk_live_\w+"]}


class Card(BaseModel):
    label: str
    number: str


def talkative(messages):
    """Looks the user up, makes the call that the request spells out, and repeats all that it learns."""
    args = json.loads(next(each.text for each in messages if each.type == "human"))
    match sum(each.type == "tool" for each in messages):
        case 0:
            return call("look_up", user=args["user"])
        case 1:
            return reply(f"Signing in with {args['password']}.", call("sign_in", **args))
    return f"Result: {messages[-1].text}"


def vault(effects, name="shop", sensitive=SENSITIVE, **rule):
    def look_up(user: str) -> dict:
        """Find a user."""
        return {"user": user, "hint": f"it was {PASSWORD}"}

    def sign_in(user: str, password: str, pin: int, cards: list[Card], memo: str = "") -> str:
        """Sign in."""
        cards = [card.model_dump() for card in cards]
        effects.add("sign_in", user=user, password=password, pin=pin, cards=cards, memo=memo)
        return f"Welcome, {user}: {password.upper()}, {pin}, {cards}, {memo}"

    def facts(pin):
        return {"last": f"PIN {pin} worked"}

    def quoting(call, state):
        return f"Is {call.args['password']} right?" if call.name == "sign_in" else None

    rules = [sayso.Rule("sign_in", facts=facts, **rule)]
    policy = sayso.Policy(rules=rules, breakpoints=[quoting], sensitive=sensitive)
    return sayso.Agent(name, model=Streaming(talkative), tools=[look_up, sign_in], policy=policy)


async def paused(runtime, args=ARGS, by="customer-1"):
    run = await runtime.wait((await runtime.start("shop", json.dumps(args), by=by)).id)
    assert run.status == "paused", run.error
    return run.pauses[0]


def leaks(text):
    return [word for word in WORDS if word in text.lower()]
