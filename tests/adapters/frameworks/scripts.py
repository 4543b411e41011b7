"""What the four frameworks are driven with: the same tools, and the same script for the model.

A script is a list of replies, each a list of calls. After them the model says "Done.". Each framework has a
module here with a `Driver`, which builds a new agent for every step, as another process would.
"""

import importlib
import json
import os
import pickle
import re
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, field_validator

import sayso
from tests.effects import Effects

IS_APART = Path(sys.prefix).name == "apart"
"""Whether this is the environment of ADK and Strands."""
REQUEST = "Refund order A-7."


class Use(NamedTuple):
    name: str
    args: dict[str, Any]
    id: str | None = "call_0"


@dataclass
class Ran:
    told: list[str] = field(default_factory=list)
    """The tools' results, as the model last read them."""
    saved: Any = None
    """The framework's saved state as bytes or text, if the run has paused."""


class Parcel(BaseModel):
    kilos: float
    express: bool = False

    @field_validator("kilos")
    @classmethod
    def light(cls, kilos):
        assert kilos < 100, "too heavy"
        return kilos


def shop(effects, dying=False):
    def refund(order: str, amount: int, currency: str = "EUR") -> str:
        """Refund an order."""
        effects.add("refund", order=order, amount=amount, currency=currency)
        if dying:
            os.kill(os.getpid(), signal.SIGKILL)
        return f"Refunded {amount} {currency} on {order}."

    def note(text: str) -> str:
        """Add a note."""
        time.sleep(0.3 if text == "slow" else 0)
        effects.add("note", text=text)
        if dying:
            os.kill(os.getpid(), signal.SIGKILL)
        return f"Noted {text}."

    def ship(order: str, parcel: Parcel) -> str:
        """Ship a parcel."""
        effects.add("ship", order=order, parcel=parcel.model_dump())
        return "Shipped."

    def wipe() -> str:
        """Delete everything."""
        effects.add("wipe")
        return "Wiped."

    def charge(how: str) -> str:
        """Charge a card, which never works."""
        effects.add("charge")
        raise TimeoutError("no answer") if how == "slowly" else ValueError("card declined")

    return [refund, note, ship, wipe, charge]


@dataclass
class Scripted:
    gate: sayso.Gate
    tools: list[Any]
    script: list[list[Use]]
    settings: dict[str, Any] = field(default_factory=dict)
    """The keywords of `Approvals`."""
    told: list[str] = field(default_factory=list)

    def reply(self, results):
        """The calls that come next, given the results so far."""
        self.told[:] = [each if isinstance(each, str) else json.dumps(each) for each in results]
        answered = 0
        for calls in self.script:
            if answered >= len(results):
                return calls
            answered += len(calls)
        return []


def manual(*marks):
    """The examples of the manual's page that have these marks, written as `python {.mark}`."""
    page = (Path(__file__).parents[3] / "docs" / "guides" / "adapters.md").read_text()
    blocks = re.findall(r"^```python(?: \{\.(\w+)\})?\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    return [code for mark, code in blocks if mark in marks]


def driver(name):
    module, _, kind = name.partition(".")
    return getattr(importlib.import_module(f"tests.adapters.frameworks.{module}"), kind or "Driver")


if __name__ == "__main__":
    name, settings, policy, effects, script, saved = pickle.loads(Path(sys.argv[1]).read_bytes())
    gate = sayso.Gate("support", policy=sayso.Policy(ask=policy), **settings)
    print(json.dumps(driver(name)(gate, shop(Effects(effects)), script, {"wait": 0}).go_on(saved).told))
