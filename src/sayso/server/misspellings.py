"""Refuses a query parameter that looks like a misspelling, which would otherwise leave a list unfiltered."""

from collections.abc import Iterator
from difflib import get_close_matches

from fastapi import Request
from fastapi.dependencies.models import Dependant

from sayso.errors import Invalid, quoted

_LIKENESS = 0.75
"""Enough for one wrong letter in four."""
_LONGEST = 50
_OTHER_NAMES = {"decider": "decided_by", "text": "search"}
"""Easy guesses, which the likeness of their letters would miss."""


async def refuse_misspelt_parameters(request: Request) -> None:
    """A dependency of every route. A parameter that is like none of the route's own is ignored."""
    if not request.scope["query_string"]:
        return
    known = set(_parameters(request.scope["route"].dependant))
    for name in request.query_params:
        if name not in known and (meant := _meant(name, known)):
            problem = f"is not a parameter of this route. Did you mean {quoted(meant)}?"
            raise Invalid(f"{quoted(name)} {problem}", fields={name: problem})


def _parameters(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for each in dependant.dependencies:
        yield from _parameters(each)


def _meant(name: str, known: set[str]) -> str | None:
    typed = name[:_LONGEST].strip().casefold()
    swapped = [each for each in known if sorted(each) == sorted(typed)]
    by_id = [each for each in known if typed in (f"{each}_id", f"{each}id")]
    synonym = [each for each in known if _OTHER_NAMES.get(typed) == each]
    return next(iter(get_close_matches(typed, known, 1, _LIKENESS) or swapped or by_id or synonym), None)
