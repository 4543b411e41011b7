"""A Decimal is stored as text, and rules must still read it as the number that the tool gets."""

from decimal import Decimal

import pytest
from pydantic import BaseModel

import sayso
from sayso import Policy, Rule
from sayso.testing import ScriptedModel, call


class Line(BaseModel):
    price: Decimal
    sku: str


def pay(
    amount: Decimal, limit: Decimal | None, account: int | str, lines: list[Line], fees: dict[str, Decimal]
) -> str:
    return "paid"


ARGS = {
    "amount": "100.00",
    "limit": 20,
    "account": "007",
    "lines": [{"price": 5, "sku": "5"}],
    "fees": {"card": "0.30"},
}
HOLDING = [
    "args.amount == 100",
    "args.amount in [50, 100]",
    "args.amount > args.limit",
    "args.amount + args.limit == 120",
    "args.lines.exists(line, line.price == 5 && line.sku == '5')",
    "args.fees.card == 0.3",
    "args.account == '007'",
    lambda amount: amount == 100,
    lambda args: args["amount"] > args["limit"],
]
FAILING = ["args.amount != 100", "args.amount < args.limit", "args.account == 7"]


async def test_rules_read_a_decimal_as_a_number_and_other_text_as_text(sqlite_db):
    rules = [Rule("pay", when=when, reason=repr(when)) for when in HOLDING + FAILING]
    model = ScriptedModel([call("pay", **ARGS)])
    agent = sayso.Agent("shop", model=model, tools=[pay], policy=Policy(rules=rules))
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        [pause] = (await runtime.wait((await runtime.start("shop", "Pay")).id)).pauses
    assert [reason.message for reason in pause.reasons] == [repr(when) for when in HOLDING]
    assert pause.call.args["amount"] == "100.00"


@pytest.mark.parametrize(("amount", "kinds"), [("100", ["action"]), ("99", []), ("1E+999", ["error"])])
def test_a_unit_test_can_give_a_decimal(amount, kinds):
    verdict = Policy(rules=[Rule(when="args.amount == 100")]).check("pay", {"amount": Decimal(amount)})
    assert [reason.kind for reason in verdict.reasons] == kinds
