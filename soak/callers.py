"""Programs that pay orders through `sayso.Gate`. Two of them race for each order, as two copies of a worker would."""

import os
import random
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import sayso
from sayso.gate import caller
from soak import shop, traps

DUE = "orders due"
"""A file with one byte for each order that the callers are to pay."""
BEGUN = "orders begun"
CLOSED = "no more orders"


def pay(order: str, amount: int, context: sayso.Context) -> str:
    """Pay an order."""
    traps.spring("caller before effect", order)
    shop.happen("pay", context, order=order, amount=amount)
    traps.spring("caller after effect", order)
    return "paid"


def work(folder: Path, settings: dict[str, Any], claim_seconds: float) -> None:
    """Go through the orders from the first, as a program does that is started again and has saved nothing."""
    os.chdir(folder)
    Path(BEGUN).mkdir(exist_ok=True)
    caller.CLAIM_SECONDS = claim_seconds
    way = "server" if "url" in settings else "ledger"
    gate = sayso.Gate(shop.EXTERNAL, **settings, **({"policy": shop.policy()} if way == "ledger" else {}))
    for number in count():
        order = f"{way}.{number}"
        # Once orders have closed, it only sees to those that it, its twin or a killed caller has begun.
        while not (begun := Path(BEGUN, order)).exists():
            if Path(CLOSED).exists():
                return
            if number < Path(DUE).stat().st_size:
                begun.touch()
            else:
                time.sleep(0.1)
        while not _settled(gate, order):
            time.sleep(0.5)


def _settled(gate: sayso.Gate, order: str) -> bool:
    try:
        with suppress(sayso.Refused):
            gate.run(pay, {"order": order, "amount": random.Random(order).randint(1, 1000)}, key=order)
    except sayso.LedgerError:
        return False
    return True
