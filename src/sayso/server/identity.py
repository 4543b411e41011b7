"""`Identity`: the name, roles and groups of whoever makes a request."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from pydantic import Field

from sayso import limits
from sayso.errors import Forbidden, Invalid, quoted, suggest
from sayso.records import Record, Reviewer

Role = Literal["start", "review", "context", "caller", "metrics", "admin", "delegate", "auditor"]
ROLES: tuple[Role, ...] = get_args(Role)
_NOT_IMPLIED = ("delegate", "auditor")
"""The roles that `admin` does not bring. An admin reads everything without being an auditor."""


class Identity(Record):
    """Whoever a credential stands for. `name` goes on record, and `admin` may do all but `delegate`.

    `context` is what the application vouches for, such as a customer's id. Each thread that this identity
    starts gets it, and the request cannot change it.
    """

    name: str
    roles: tuple[Role, ...]
    groups: tuple[str, ...]
    context: dict[str, Any] = Field(exclude=True)

    def __init__(
        self,
        name: str,
        roles: Iterable[str] = ("start",),
        groups: Iterable[str] = (),
        context: Mapping[str, Any] | None = None,
    ) -> None:
        limits.check_name(name, "name")
        given = [role.lower() for role in _names(roles, "roles")]
        for role in given:
            if role not in ROLES:
                problem = f"{quoted(role)} is not a role.{suggest(role, ROLES)}"
                raise Invalid(problem, fields={"roles": problem})
        fields = {
            "name": name.strip(),
            "roles": [
                role for role in ROLES if role in given or ("admin" in given and role not in _NOT_IMPLIED)
            ],
            "groups": _names(groups, "groups"),
            "context": context or {},
        }
        super().__init__(**fields)


def _names(names: Iterable[str], what: str) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        limits.check_name(name, what)
    return list(dict.fromkeys(name.strip() for name in listed))


def require(who: Identity, *roles: Role) -> None:
    """Raise `Forbidden` unless they have one of these roles."""
    if not any(role in who.roles for role in roles):
        raise Forbidden(
            f"This takes the role {' or '.join(roles)}, which {who.name} does not have. Ask an admin for it."
        )


def as_reviewer(who: Identity, via: str | None = None) -> Reviewer:
    return Reviewer(who.name, who.groups, toggle_only="review" not in who.roles, via=via)
