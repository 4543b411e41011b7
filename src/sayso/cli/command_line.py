"""`CommandLine`, which every command gets: the shared options, the settings, the ledger, and ways to print."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from sayso.errors import ConfigError, SaysoError
from sayso.terminal.text import visible

if TYPE_CHECKING:
    from sayso.config import Config
    from sayso.records import Page, Record
    from sayso.runtime import Runtime


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    PAUSED = 3
    ABORTED = 4
    LEFT = 5
    """Another process has to carry the run on."""
    INTERRUPTED = 130


class CommandLine:
    """One use of the command line."""

    def __init__(self) -> None:
        self._file = os.environ.get("SAYSO_CONFIG") or None
        self.given_db = os.environ.get("SAYSO_DB") or None
        """The ledger that --db or SAYSO_DB names, in place of that of the settings."""
        self._json: TextIO | None = None
        self._options: dict[str, str] = {}

    def set_options(self, *, config: str | None = None, db: str | None = None, json: bool = False) -> None:
        """Note the shared options, which may come before the command or after it."""
        if json and not self._json:
            # From here on, whatever a tool or its child process prints lands on stderr.
            self._json = os.fdopen(os.dup(1), "w")
            os.dup2(2, 1)
        for option, value in (("--config", config), ("--db", db)):
            if value is not None and not value.strip():
                raise ConfigError(f"{option} is empty. Give it a value, or leave it out.")
            if value is not None:
                self._options[option] = "URL" if "://" in value and not value.startswith("sqlite") else value
        self._file, self.given_db = config or self._file, db or self.given_db

    @property
    def json(self) -> bool:
        return self._json is not None

    @property
    def file(self) -> Path:
        """Where the settings are looked for, whether or not they exist."""
        return Path(self._file or "sayso.toml").expanduser()

    @cached_property
    def config(self) -> "Config":
        """The settings. If no file was named and this folder has none, they hold the bundled examples."""
        from sayso.config import Config

        return Config(self.file if self._file or os.path.lexists(self.file) else None, db=self.given_db)

    @property
    def db(self) -> str:
        """The ledger's URL or path. If the settings cannot be read, an existing ledger beside them is used."""
        if self.given_db:
            return self.given_db
        try:
            return self.config.db
        except ConfigError as error:
            from sayso.runtime.defaults import ledger_beside

            if not (beside := ledger_beside(self.file)).exists():
                raise
            self.note(f"{error.message}\nUsing the ledger {beside}.")
            return str(beside)

    def command(self, words: str) -> str:
        """A command for the user to paste, on the same settings and ledger. It holds no password."""
        options = "".join(f" {option} {shlex.quote(value)}" for option, value in self._options.items())
        return f"sayso {words}{options}"

    def bare_runtime(self) -> "Runtime":
        """An unopened Runtime with no agents, which can read the ledger and record decisions."""
        from sayso.runtime import Runtime, for_display

        return for_display(Runtime(db=self.db, advance="none"))

    def runtime_of(self, agent: str) -> "Runtime":
        """An unopened Runtime with one agent. Like a bare one, it masks the records that it returns."""
        from sayso.runtime import for_display

        return for_display(self.config.runtime(agent, advance="own"))

    def emit(self, value: "Record | Page[Any] | Mapping[str, Any]", text: str | None = None) -> None:
        """Print the command's result: `value` with --json, and otherwise `text`. JSON is printed only once."""
        if self._json is None:
            if text is not None:
                print(visible(text), flush=True)
        elif not self._json.closed:
            if isinstance(value, list):
                value = {"items": list(value), "next": value.next}
            with self._json as out:
                print(json.dumps(value, default=lambda record: record.to_json()), file=out)

    def note(self, text: str) -> None:
        """Tell the user something that is not the result, on stderr."""
        print(visible(text), file=sys.stderr, flush=True)

    def fail(self, error: SaysoError) -> None:
        if self._json and not self._json.closed:
            self.emit({"error": error.to_json()})
        else:
            self.note(f"Error: {error.message}")
