"""Puts the real values back where an edit has masks, and refuses any mask whose meaning is not certain."""

import re
from collections import defaultdict
from typing import Any

from sayso.errors import Invalid
from sayso.masking.secrets import MASK, Place, Secrets, leaves

_REMAINS = re.compile(r"\[\s*masked\s*[:\]]|masked\s*:\s*[0-9a-f]{4}|:[0-9a-f]{8}\]", re.IGNORECASE)
"""What is left of a mask that someone has typed into, or has deleted a part of."""


class Unmasking:
    """The masks that a pause shows in its arguments. Each is good only in the argument in which it was shown.

    So a mask may move within a list or a text. It may not move to another argument, from where the tool
    might send the value to someone who could not reveal it.
    """

    def __init__(self, shown: dict[str, Any], secrets: Secrets | None) -> None:
        self.secrets = secrets
        self._meanings: defaultdict[tuple[Place, str], list[Any]] = defaultdict(list)
        self._restored: dict[Any, str] = {}
        self._typed: set[tuple[Place, Any]] = set()
        self._own_texts = {value for _, value in leaves(shown) if isinstance(value, str)}
        if secrets:
            secrets.hide(shown, self._note)

    def _note(self, place: Place, mask: str, value: Any) -> None:
        if value not in self._meanings[place, mask]:
            self._meanings[place, mask].append(value)

    def restore(self, value: Any, place: Place = ()) -> Any:
        """The edited arguments as the tool has to get them. Raises `Invalid` rather than let a mask through."""
        if isinstance(value, dict):
            keys = [self.restore(key, place) for key in value]
            if len(set(keys)) < len(keys):
                raise _refusal(place, "has a key both as a mask and in full")
            return {
                key: self.restore(each, (*place, str(key)))
                for key, each in zip(keys, value.values(), strict=True)
            }
        if isinstance(value, list | tuple):
            return [self.restore(each, place) for each in value]
        if isinstance(value, str) and self._has_masks(value, place):
            if MASK.fullmatch(value):
                return self._meaning(value, place)
            return MASK.sub(lambda mask: self._meaning(mask[0], place, in_text=True), value)
        self._typed.add((place, repr(value)))
        return value

    def mask_again(self, value: Any, place: Place = ()) -> Any:
        """A preview of the restored edit, with the masks that its editor sent. What they typed stays readable."""
        if not self._restored:
            return value
        if isinstance(value, dict):
            return {
                self.mask_again(key, place): self.mask_again(each, (*place, key))
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.mask_again(each, place) for each in value]
        if (place, repr(value)) in self._typed or value in self._restored:
            return value if (place, repr(value)) in self._typed else self._restored[value]
        if not isinstance(value, str):
            return value
        texts = sorted((each for each in self._restored if isinstance(each, str)), key=len, reverse=True)
        for text in (each for each in texts if self._meanings.get((place, self._restored[each]))):
            value = value.replace(text, self._restored[text])
        return value

    def _has_masks(self, text: str, place: Place) -> bool:
        if text in self._own_texts:  # the call itself had this text, however much it looks like a mask
            return False
        if self.secrets and _REMAINS.search(MASK.sub("", text)):
            raise _refusal(place, "has a mask that was changed or cut")
        return bool(MASK.search(text))

    def _meaning(self, mask: str, place: Place, *, in_text: bool = False) -> Any:
        meanings = self._meanings.get((place, mask), [])
        if len(meanings) != 1:
            raise _refusal(place, f"has the mask {mask}, which stands for no one value of this argument")
        if in_text and not isinstance(meanings[0], str):
            raise _refusal(place, f"has the mask {mask} inside a text, but it does not stand for a text")
        self._restored[meanings[0]] = mask
        return meanings[0]


def _refusal(place: Place, problem: str) -> Invalid:
    name = ".".join(place) or "args"
    return Invalid(
        f"{name} {problem}. Nothing was recorded. Keep each mask whole and in its own argument, or type the "
        "value in full, or reveal the values and edit those.",
        code="masked",
        fields={name: problem},
    )
