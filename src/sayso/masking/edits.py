"""Puts the real values back where an edit has masks, and refuses any mask whose meaning is not certain."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from sayso.errors import Invalid
from sayso.masking.secrets import MASK, Place, Secrets, leaves

_DAMAGED = re.compile(r"\[\s*masked\s*[:\]]|masked\s*:\s*[0-9a-f]{4}|:[0-9a-f]{8}\]", re.IGNORECASE)
"""What is left of a mask that someone has typed into, or has deleted a part of."""


class Unmasking:
    """The masks that a pause shows in its arguments. Each is good only in the argument in which it was shown.

    So a mask may move within a list or a text. It may not move to another argument, from where the tool
    might send the value to someone who could not reveal it.
    """

    def __init__(self, shown: dict[str, Any], secrets: Secrets) -> None:
        self._secrets = secrets
        self._meanings: defaultdict[tuple[Place, str], list[Any]] = defaultdict(list)
        """What each mask stands for in each argument. A text that only looks like a mask stands for itself."""
        self._sent: dict[tuple[Place, str], Any] = {}
        """What the editor sent, under its place and the JSON of the value that it stands for."""
        self._own_texts: set[tuple[Place, str]] = set()
        """What looks like a damaged mask, but was in the call before."""
        secrets.hide(shown, self._note)
        for place, text in ((place, text) for place, text in leaves(shown) if isinstance(text, str)):
            self._own_texts.update((place, each) for each in _damaged(text))
            for lookalike in MASK.findall(text):
                self._note(place, lookalike, lookalike)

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
        real = self._restore_text(value, place) if isinstance(value, str) else value
        self._sent[place, _spelt(real)] = value
        return real

    def _restore_text(self, text: str, place: Place) -> Any:
        if any((place, each) not in self._own_texts for each in _damaged(text)):
            raise _refusal(place, "has a mask that was changed or cut")
        if MASK.fullmatch(text):
            return self._meaning(text, place)
        return MASK.sub(lambda mask: self._text_behind(mask[0], place), text)

    def _meaning(self, mask: str, place: Place) -> Any:
        meanings = self._meanings.get((place, mask))
        if not meanings:
            raise _refusal(place, f"has the mask {mask}, which this pause does not show in this argument")
        if len(meanings) > 1:
            raise _refusal(place, f"has the mask {mask}, which could mean more than one value")
        return meanings[0]

    def _text_behind(self, mask: str, place: Place) -> str:
        if not isinstance(meaning := self._meaning(mask, place), str):
            raise _refusal(place, f"has the mask {mask} inside a text, but it does not stand for a text")
        return meaning

    def with_restored(self) -> Secrets:
        """The secrets together with each text that a value was put back into, since an error may quote it whole."""
        restored = (json.loads(real) for (_, real), sent in self._sent.items() if real != _spelt(sent))
        return self._secrets.with_values(each for each in restored if isinstance(each, str))

    def mask_again(self, converted: dict[str, Any]) -> dict[str, Any]:
        """A preview of the restored edit, which has the editor's masks and shows what they typed.

        The tool may have converted a value or copied it elsewhere. That must not reveal it, and the preview has
        to stand for exactly what would run. If it cannot do both, this raises `Invalid`.
        """
        present = {(place, _spelt(value)) for place, value in leaves(converted)}
        changed = {
            place
            for (place, real), sent in self._sent.items()
            if real != _spelt(sent) and (place, real) not in present
        }
        behind_masks = (str(each) for meanings in self._meanings.values() for each in meanings)
        copies = Secrets(salt=self._secrets.salt).with_values(behind_masks)

        def masked(value: Any, place: Place) -> Any:
            if isinstance(value, dict):
                return {masked(key, place): masked(each, (*place, key)) for key, each in value.items()}
            if isinstance(value, list):
                return [masked(each, place) for each in value]
            if (place, _spelt(value)) in self._sent:
                return self._sent[place, _spelt(value)]
            return (self._secrets if place in changed else copies).hide(value, place=place)

        preview: dict[str, Any] = masked(converted, ())
        with suppress(Invalid):
            if self.restore(preview) == converted:
                return preview
        raise _refusal((), "would have a masked value that the tool has changed or copied")


def _damaged(text: str) -> list[str]:
    return _DAMAGED.findall(MASK.sub("", text))


def _spelt(value: Any) -> str:
    """Unlike the values themselves, their JSON tells 1 from true."""
    return json.dumps(value, default=str)


def _refusal(place: Place, problem: str) -> Invalid:
    name = ".".join(place) or "args"
    advice = "Keep each mask whole and in its own argument, or reveal the value and type it in full"
    return Invalid(
        f"{name} {problem}. Nothing was recorded. {advice}.",
        code="masked",
        fields={name: f"{problem}. {advice}"},
    )
