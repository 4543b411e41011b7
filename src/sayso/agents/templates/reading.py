"""Reads a plan, a score or a call from a model's text, and mends the small slips that models make in its form.

What cannot be mended without a guess raises `Invalid`, whose message tells the model what to put right.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from sayso.errors import Invalid
from sayso.tools.results import as_text

_STEP_KEYS = {"step", "description", "task", "action", "call", "name", "tool", "worker"}
_SCORE = re.compile(r"([0-9]{1,3}(?:\.[0-9]+)?) *(?:(%)|(?:/|out of) *([1-9][0-9]{0,2}))?")
_WRAPPING = re.compile(r"^(?:```\w*|<tool_call>)|(?:```|</tool_call>)$")


def plan(text: str) -> list[Any] | str:
    """A planner's steps, or its answer if it lists none."""
    reply = _last_object(text, {"steps", "plan", "answer"})
    steps = reply.get("steps") or reply.get("plan")
    if isinstance(steps, dict):
        steps = steps.get("steps")
    if isinstance(steps, str):
        steps = [line for line in steps.splitlines() if line.strip()]
    if isinstance(steps, list) and steps:
        return [_step(each) for each in steps]
    answer = reply.get("answer")
    if reply.get("steps") or not isinstance(answer, str) or not answer.strip():
        raise Invalid('It needs "steps", a list of at least one sentence, or else "answer", a text.')
    return answer


def _step(step: Any) -> Any:
    """A step that came as an object is kept whole, as text. The plan's own check refuses any other kind."""
    if not (isinstance(step, dict) and step.keys() & _STEP_KEYS):
        return step
    if len(step) == 1:
        return next(iter(step.values()))
    return "; ".join(f"{key}: {as_text(value)}" for key, value in step.items())


def score(text: str) -> tuple[float, str]:
    """A critic's score and feedback. "8/10" and "80%" name their scale, but a bare 8 does not, and is refused."""
    reply = _last_object(text, {"score"})
    score, feedback = reply.get("score"), reply.get("feedback") or ""
    if isinstance(score, str) and (parts := _SCORE.fullmatch(score.strip())):
        score = float(parts[1]) / (100 if parts[2] else int(parts[3] or 1))
    if isinstance(feedback, list) and all(isinstance(each, str) for each in feedback):
        feedback = "\n".join(feedback)
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise Invalid('"score" must be a number from 0 to 1.')
    if not isinstance(feedback, str):
        raise Invalid('"feedback" must be text.')
    return float(score), feedback


def call_in(text: str, names: Collection[str]) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments, if the whole text is the JSON of a call to one of `names`."""
    try:
        found = json.loads(_WRAPPING.sub("", text.strip()))
    except (ValueError, RecursionError):
        return None
    match found:
        case {"name": str(name), "arguments": dict(args)} | {"name": str(name), "parameters": dict(args)}:
            return (name, args) if name in names else None
    return None


def _last_object(text: str, keys: set[str]) -> dict[str, Any]:
    """The last JSON object with one of `keys`, in any letter case. Models put prose, drafts and examples around it."""
    found: dict[str, Any] | None = None
    end = 0
    for start in re.finditer(r'\{\s*"', text):
        if start.start() >= end:
            try:
                each, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
                each = {key.lower(): value for key, value in each.items()}
                if found is None or each.keys() & keys:
                    found = each
            except json.JSONDecodeError as error:
                found, end = None, error.pos
            except (ValueError, RecursionError):
                raise Invalid("Its JSON is too large to read.") from None
    if found is None:
        raise Invalid("It holds no whole JSON object.")
    return found
