"""A value in `sayso.toml` together with its place, so that every error can name the file and the key."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from sayso.errors import ConfigError, SaysoError
from sayso.limits import odd_character, read_settings

T = TypeVar("T", bound=BaseModel)

FILE_SIZE = 5_000_000
"""The most bytes that a settings file may have."""

_VARIABLE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True)
class Section:
    """`${VAR}` is filled in when a value is asked for, so a command needs only the variables that it uses."""

    file: Path
    written: Any
    """The value as the file has it, or `None` if the file leaves it out."""
    path: str = ""

    @classmethod
    def of_file(cls, file: Path) -> Self:
        try:
            text = read_settings(file, FILE_SIZE, lambda data: data.decode("utf-8-sig"))
            return cls(file, tomllib.loads(text))
        except FileNotFoundError:
            problem = "there is no such file. Check the path, or write one with `sayso init`"
        except RecursionError:
            problem = "is nested too deeply"
        except ValueError as error:
            problem = f"is not valid TOML: {error}{odd_character(text, error)}"
        raise ConfigError(f"{file}: {problem}.")

    def __getitem__(self, key: str) -> "Section":
        return Section(self.file, (self.written or {}).get(key), self._path_of(key))

    @property
    def value(self) -> Any:
        """The value with its variables filled in."""
        match self.written:
            case dict():
                return {key: self[key].value for key in self.written}
            case list():
                return [Section(self.file, item, self.path).value for item in self.written]
            case str():
                return _VARIABLE.sub(self._variable, self.written)
        return self.written

    def read(self, schema: type[T], *, fill_in: bool = True) -> T:
        """This table, checked against `schema`. A table that the file leaves out counts as empty."""
        if not isinstance(self.written, dict | None):
            raise self.error("should be a table of settings.")
        with self.naming_errors():
            return schema(**(self.value if fill_in else self.written) or {})

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: {self.path}: {problem}", fields={self.path: problem})

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file and this key before the message of any error that the block raises."""
        try:
            yield
        except SaysoError as error:
            if error.message.startswith(f"{self.file}: "):
                raise
            problems = error.fields or {"": error.message}
            fields = {self._path_of(key): problem for key, problem in problems.items()}
            lines = (f"{self.file}: {path}: {problem}" for path, problem in fields.items())
            raise ConfigError("\n".join(lines), fields=fields) from None

    def _path_of(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))

    def _variable(self, match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name is None:
            return "${"
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise self.error(
                f"the environment variable {name} is not set. Set it, or write $${{ for the text itself."
            )
        return os.environ[name]
