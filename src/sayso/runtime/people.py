"""The people for whom Slack or a trusted integration may decide. Their groups come from here alone."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from sayso import limits
from sayso.errors import ConfigError, Forbidden, Invalid, quoted, wrong
from sayso.policy.table import Table, refusal
from sayso.records import Reviewer


def _name(name: str) -> str:
    try:
        limits.check_name(name, "a name")
    except Invalid as error:
        raise ValueError(error.message) from None
    return name.strip()


def _member_id(id: str) -> str:
    id = id.strip().upper()
    if not (id.isascii() and id.isalnum() and id[0] in "UW" and len(id) >= 9):
        raise ValueError('should be a member id such as "U012AB3CD". Copy it from their Slack profile.')
    return id


class _Person(Table):
    name: Annotated[str, AfterValidator(_name)]
    groups: tuple[Annotated[str, AfterValidator(_name)], ...] = ()
    slack: Annotated[str, AfterValidator(_member_id)] | None = None


class People:
    """`listed` has each person's `groups` and `slack` id under their name."""

    def __init__(self, listed: Mapping[str, Mapping[str, Any]]) -> None:
        if not isinstance(listed, Mapping) or not all(isinstance(each, Mapping) for each in listed.values()):
            raise wrong("people", 'takes a table for each name, as in {"ops-1": {"groups": ["ops"]}}.')
        self._by_name: dict[str, _Person] = {}
        self._by_slack: dict[str, _Person] = {}
        for name, settings in listed.items():
            if "name" in settings:
                raise wrong(f"people.{name}.name", "there is no such setting. The table's key is their name.")
            try:
                person = _Person(name=name, **settings)
            except ConfigError as error:
                raise refusal(
                    "", {f"people.{name}.{key}": why for key, why in error.fields.items()}
                ) from None
            for known, key in ((self._by_name, person.name.casefold()), (self._by_slack, person.slack)):
                if key and (first := known.setdefault(key, person)) is not person:
                    raise wrong(
                        f"people.{name}", f"has the name or Slack id of {first.name}. List each once."
                    )

    def named(self, name: str, via: str) -> Reviewer:
        """The person for whom the integration `via` speaks."""
        return _reviewer(self._by_name.get(name.strip().casefold()), via, f"is named {quoted(name)}")

    def in_slack(self, id: str) -> Reviewer:
        return _reviewer(self._by_slack.get(id), "Slack", f"has the Slack id {quoted(id)}")


def _reviewer(person: _Person | None, via: str, described: str) -> Reviewer:
    if person is None:
        raise Forbidden(
            f"Nobody in sayso's `people` {described}. Ask an admin to add them.", code="unknown_person"
        )
    return Reviewer(person.name, person.groups, via=via)
