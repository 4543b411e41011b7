"""Matches tools against the names in a policy, each a tool's name, a glob or `server:tool`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Protocol

from pydantic import BeforeValidator, StringConstraints

Names = Annotated[
    tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, strict=True)], ...],
    BeforeValidator(lambda names: (names,) if isinstance(names, str) else names),
]


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def server(self) -> str | None: ...


def matches(patterns: Iterable[str], tool: Named) -> bool:
    """Whether any of the patterns names the tool."""
    for pattern in patterns:
        if pattern == tool.name or fnmatchcase(tool.name, pattern):
            return True
        if tool.server and ":" in pattern and fnmatchcase(f"{tool.server}:{tool.name}", pattern):
            return True
    return False
