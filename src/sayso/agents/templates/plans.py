"""A plan as a call, so that it passes the gate like any other."""

from functools import partial
from typing import Any

from sayso.tools.schema import check_args
from sayso.tools.tool import Context, Result, Tool

MOST_STEPS = 100

_SCHEMA = {
    "type": "object",
    "properties": {
        "steps": {
            "description": "The steps in order, each a sentence that says what to do.",
            "type": "array",
            "items": {"type": "string", "minLength": 1, "pattern": r"\S"},
            "minItems": 1,
            "maxItems": MOST_STEPS,
        }
    },
    "required": ["steps"],
    "additionalProperties": False,
}


async def _accept(args: dict[str, Any], context: Context) -> Result:
    listed = "\n".join(f"{number}. {step}" for number, step in enumerate(args["steps"], 1))
    return Result(f"The plan is accepted. Carry it out as it stands here:\n{listed}")


PLAN = Tool(
    "plan",
    "Set out the steps of a task that takes several, before any of them is carried out.",
    _SCHEMA,
    partial(check_args, _SCHEMA),
    _accept,
    kind="plan",
)
