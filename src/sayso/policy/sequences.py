"""Matches a sequence, such as a command's words or a path's folders, against a pattern with wildcards."""

from collections.abc import Callable, Sequence
from typing import TypeVar

P = TypeVar("P")
T = TypeVar("T")


def sequence_matches(
    pattern: Sequence[P | None],
    items: Sequence[T],
    fits: Callable[[P, T], bool],
    stretches: Callable[[T], bool] = lambda item: False,
) -> bool:
    """`None` in the pattern stands for any number of items. An item that `stretches` may be several, or none."""
    reached = {0}
    for item in items:
        following = set()
        for place, wanted in enumerate(pattern):
            if place not in reached:
                continue
            if wanted is None:
                reached.add(place + 1)
                following.add(place)
            elif fits(wanted, item):
                (reached if stretches(item) else following).add(place + 1)
        reached = reached if stretches(item) else following
        if not reached:
            return False
    return any(all(wanted is None for wanted in pattern[place:]) for place in reached)
