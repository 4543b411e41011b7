"""The tools and the model of the project that the command line is tested on."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import sayso
from sayso.testing import ScriptedModel, call


def _effect(name, **args):
    with Path("effects.jsonl").open("a") as file:
        file.write(json.dumps([name, args]) + "\n")


def refund(order: str, amount: float) -> str:
    """Pay an order back."""
    _effect("refund", order=order, amount=amount)
    return f"refunded {amount:g}"


def write(path: str, text: str) -> str:
    """Write a file."""
    _effect("write", path=path, text=text)
    return "written"


def noisy() -> str:
    print("from the tool")
    subprocess.run(["echo", "from its child"], check=True)
    return "ok"


def crash() -> str:
    _effect("crash")
    os.kill(os.getpid(), signal.SIGKILL)


def slow() -> str:
    _effect("began")
    while not Path("go").exists():
        time.sleep(0.02)
    _effect("finished")
    return "ok"


def whoami(context: sayso.Context) -> dict:
    return dict(context.context)


def order_facts(order):
    return {"total": 250, "customer": "customer-1"}


def proposes_its_input(messages):
    """An input such as [["refund", {…}]] lists the calls to make. The answer repeats their results."""
    if messages[-1].type == "tool":
        return "Results: " + " | ".join(each.text for each in messages if each.type == "tool")
    if not messages[-1].text.startswith("["):
        return f"You said: {messages[-1].text}"
    return ["On it.", *(call(name, **args) for name, args in json.loads(messages[-1].text))]


tools = [refund, write, noisy, crash, slow, whoami]
model = ScriptedModel(proposes_its_input)
