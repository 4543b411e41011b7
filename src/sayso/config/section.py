"""One table of the file, which knows where it is, so that every error can say so."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from sayso.errors import ConfigError, SaysoError, suggest

T = TypeVar("T")

FILE_SIZE = 5_000_000
"""Bytes in the file."""

_VARIABLE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")
_KINDS: dict[type, str] = {str: "text in quotes", list: "a list", dict: "a table of settings"}


@dataclass(frozen=True)
class Section:
    """`${VAR}` is read when a value is asked for, so a command needs only the variables that it uses."""

    file: Path
    values: dict[str, Any]
    path: str = ""

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            with file.open("rb") as stream:
                data = stream.read(FILE_SIZE + 1)
            if len(data) > FILE_SIZE:
                raise ConfigError(f"{file}: is over the limit of {FILE_SIZE:,} bytes.")
            return cls(file, tomllib.loads(data.decode("utf-8-sig")))
        except FileNotFoundError:
            problem = "there is no such file. Check the path, or write one with `sayso init`"
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        except UnicodeDecodeError:
            problem = "is not UTF-8 text. Save it with that encoding"
        except RecursionError:
            problem = "is nested too deeply"
        except ValueError as error:
            problem = f"is not valid TOML: {error}{_culprit(data, error)}"
        raise ConfigError(f"{file}: {problem}.")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: {self._at(key)}: {problem}", fields={self._at(key): problem})

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"there is no such setting.{suggest(key, keys)}")

    def table(self, key: str) -> Self:
        return replace(self, values=self._typed(key, dict) or {}, path=self._at(key))

    def tables(self, key: str) -> list[Self]:
        listed = self._list(key)
        return [listed.table(index) for index in listed]

    def text(self, key: str) -> str | None:
        value = self._typed(key, str)
        return None if value is None else str(self._expanded(value, key))

    def texts(self, key: str) -> list[str]:
        listed = self._list(key)
        return [listed.text(index) or "" for index in listed]

    def settings(self, *, but: Collection[str] = ()) -> dict[str, Any]:
        return {key: self._expanded(value, key) for key, value in self.values.items() if key not in but}

    @contextmanager
    def blamed(self, key: str = "") -> Iterator[None]:
        """Put this place in the file before whatever the block refuses."""
        try:
            yield
        except SaysoError as error:
            if error.message.startswith(f"{self.file}: "):
                raise
            problems = error.fields or {"": error.message}
            found = [self.error(".".join(filter(None, (key, at))), each) for at, each in problems.items()]
            raise ConfigError(
                "\n".join(each.message for each in found),
                fields={at: problem for each in found for at, problem in each.fields.items()},
            ) from None

    def _at(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))

    def _typed(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise self.error(key, f"should be {_KINDS[kind]}.")

    def _list(self, key: str) -> Self:
        items = self._typed(key, list) or []
        return replace(
            self, values={str(index): item for index, item in enumerate(items)}, path=self._at(key)
        )

    def _expanded(self, value: Any, key: str) -> Any:
        def read(match: re.Match[str]) -> str:
            name, default = match["name"], match["default"]
            if name is None:
                return "${"
            if default is not None:
                return os.environ.get(name) or default
            if name not in os.environ:
                raise self.error(
                    key,
                    f"the environment variable {name} is not set. Set it, or write $${{ for the text itself.",
                )
            return os.environ[name]

        if isinstance(value, dict):
            return {name: self._expanded(item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, key) for item in value]
        return _VARIABLE.sub(read, value) if isinstance(value, str) else value


def _culprit(data: bytes, error: ValueError) -> str:
    """The character where parsing stopped, if it is one that passes for another, as a no-break space does."""
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    line, column = map(int, place.groups())
    character = data.decode("utf-8-sig").split("\n")[line - 1].removesuffix("\r")[column - 1 : column]
    return "" if character.isascii() and character.isprintable() else f", at the character {character!a}"
