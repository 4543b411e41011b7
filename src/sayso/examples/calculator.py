"""A calculator on each of the seven templates."""

import functools
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context
from fractions import Fraction

from sayso.agents.agent import Agent
from sayso.agents.settings import TEMPLATES
from sayso.examples.arithmetic import Number
from sayso.examples.calculator_model import CalculatorModel
from sayso.policy import Policy

model = CalculatorModel()
"""The file that `sayso init` writes names this, and the four tools."""


def add(a: Number, b: Number) -> Number:
    """Add a and b."""
    return _plain(_exact(a) + _exact(b))


def sub(a: Number, b: Number) -> Number:
    """Subtract b from a."""
    return _plain(_exact(a) - _exact(b))


def mult(a: Number, b: Number) -> Number:
    """Multiply a by b."""
    return _plain(_exact(a) * _exact(b))


def div(a: Number, b: Number) -> Number:
    """Divide a by b."""
    if b == 0:
        raise ZeroDivisionError("division by zero")
    return _plain(_exact(a) / _exact(b))


def _exact(value: Number) -> Fraction:
    """The number as it was written, so that 0.1 and 0.2 make 0.3."""
    return Fraction(str(value))


def _plain(value: Fraction) -> Number:
    return int(value) if value.denominator == 1 else float(value)


def _roughly(tool: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    @functools.wraps(tool)
    def rough(a: Number, b: Number) -> Number:
        return _plain(Fraction(Context(prec=1, rounding=ROUND_HALF_UP).create_decimal(str(tool(a, b)))))

    rough.__doc__ = f"{tool.__doc__} The result is rounded to one significant digit."
    return rough


_PROMPT = 'You are a calculator. Do no arithmetic in your head. Give the final result as "The answer is N".'
_ABOUT = {
    "react": "Does arithmetic, one tool call at a time.",
    "react-critic": "Does arithmetic, and a critic scores the answer.",
    "planner-executor": "Plans the arithmetic, then does it step by step.",
    "planner-executor-critic": "Plans the arithmetic and does it, and a critic scores the answer.",
    "meta": "Hands the arithmetic to a worker: an exact one, or one that estimates.",
    "planner-meta": "Plans the arithmetic, then hands each step to a worker.",
    "hybrid": "Does one operation straight away, and writes a plan for more.",
}


def agents() -> list[Agent]:
    """`calculator`, then `calculator-<template>` for the other six."""
    tools = [add, sub, mult, div]
    calculator = functools.partial(Agent, model=model, prompt=_PROMPT, policy=Policy(max_steps=1000))
    workers = [
        calculator("exact", tools=tools, description="Works out an arithmetic expression exactly."),
        calculator(
            "estimator",
            tools=[_roughly(tool) for tool in tools],
            description="Estimates an arithmetic expression, rounding every result to one significant digit.",
        ),
    ]
    return [
        calculator(
            "calculator" if name == "react" else f"calculator-{name}",
            template=name,
            tools=[] if template.has_workers else tools,
            workers=workers if template.has_workers else [],
            description=_ABOUT[name],
            examples=["2-10*5", "(12 + 7) * (9 - 3.5)", "What is 1 / 0?"],
        )
        for name, template in TEMPLATES.items()
    ]
