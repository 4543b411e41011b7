"""The patterns of commands that a reviewer may allow for the rest of a thread, while approving a call."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sayso.errors import Invalid, quoted
from sayso.masking.secrets import MASK
from sayso.policy.commands import covers, pattern_words
from sayso.policy.parts import CallCommand, CallParts
from sayso.policy.verdict import Candidate
from sayso.records import Pause

_STAND_IN = re.compile(r"\^(masked:\w+)\^")


def offered_patterns(pause: Pause) -> list[tuple[str, ...]]:
    """For each command that made the call pause and that a pattern can allow: an exact pattern and a wider one."""
    reasons = [reason for reason in pause.reasons if reason.kind in ("action", "interrupt")]
    if all("parts" in reason.detail for reason in reasons):
        offered = [tuple(part["patterns"]) for reason in reasons for part in reason.detail["parts"]]
    elif pause.masked:
        offered = _patterns_with_masks(pause)
    else:
        offered = [each.part.patterns for each in _commands(pause)]
    return list(dict.fromkeys(filter(None, offered)))


def _patterns_with_masks(pause: Pause) -> list[tuple[str, ...]]:
    """A shell takes a mask for a wildcard, so a plain word stands in for each. Its ^ gets it quoted in a pattern."""
    text = MASK.sub(lambda mask: f"^{mask[0][1:-1]}^", json.dumps(pause.shown.args))
    plain = pause.model_copy(update={"shown": pause.shown.model_copy(update={"args": json.loads(text)})})
    return [
        tuple(_STAND_IN.sub(r"[\1]", pattern) for pattern in each.part.patterns)
        for each in _commands(plain)
        if each.command.words and not _STAND_IN.search(each.command.words[0].text)  # it may be a whole line
    ]


def check_patterns(patterns: Sequence[str], pause: Pause) -> None:
    """Raise `Invalid` unless each pattern matches a command of the paused call, so that no slip goes unseen."""
    commands = _commands(pause)
    for pattern in patterns:
        try:
            if pattern.lstrip().startswith("!"):
                raise ValueError(f"{quoted(pattern)} is an exception, which only a rule can have.")
            pattern_words(pattern)
            if not any(covers(pattern, each.command.words) for each in commands):
                raise ValueError(
                    f"{quoted(pattern)} matches no command of this call. A last * stands for any words."
                )
        except ValueError as error:
            raise Invalid(str(error), fields={"commands": str(error)}) from None


def _commands(pause: Pause) -> list[CallCommand]:
    marked = (
        part for reason in pause.reasons if reason.kind == "action" for part in reason.detail.get("parts", ())
    )
    argument = next((part["argument"] for part in marked), "command")
    parts = CallParts(Candidate(pause.shown.name, pause.shown.args), Path())
    try:
        return parts.line(argument)[0] if pause.call.kind == "tool" and parts.has_line(argument) else []
    except ValueError:  # the argument is not a line of shell
        return []
