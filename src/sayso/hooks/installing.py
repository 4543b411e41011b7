"""Adds the hook to a client's settings and takes it out again, and gives it an agent or a remote server."""

import os
import re
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso.config import Config
from sayso.errors import ConfigError, Forbidden, Invalid, quoted
from sayso.hooks import storage
from sayso.hooks.connection import Connection, Refusal, saved_at
from sayso.hooks.entries import Entry, entries_in, wanted_groups
from sayso.hooks.local import require_external
from sayso.hooks.options import HookError, Options
from sayso.hooks.settings_file import SettingsFile
from sayso.hooks.starter import starter


def add_hook(settings: SettingsFile, options: Options) -> None:
    """An earlier entry is replaced where it stands, because Codex remembers its trust in hooks by their places."""
    for event, group in wanted_groups(options).items():
        while len(found := [each for each in entries_in(settings) if each.event == event]) > 1:
            settings.remove(found[-1].place)
        if not found or len(found[0].group["hooks"]) > 1:
            for entry in found:
                settings.remove(entry.place)
            _add_group(settings, event, group)
        elif found[0].group != group:
            settings.replace(found[0].place, group)


def remove_hook(settings: SettingsFile) -> list[Entry]:
    """Returns the entries that were there."""
    found = entries_in(settings)
    for entry in reversed(found):
        settings.remove(entry.place)
    return found


def _add_group(settings: SettingsFile, event: str, group: dict[str, Any]) -> None:
    if "hooks" not in settings.value:
        settings.add([], {}, "hooks")
    hooks = settings.value["hooks"]
    if not isinstance(hooks, dict) or not isinstance(hooks.get(event, []), list):
        raise ConfigError(
            f"{settings.path}: hooks should be an object with a list for each event. Mend it first."
        )
    if event not in hooks:
        settings.add(["hooks"], [], event)
    settings.add(["hooks", event], group)


def add_agent(file: Path, agent: str) -> bool:
    """Write the starter policy into sayso.toml unless it has this agent, and say whether that was needed."""
    if os.path.lexists(file) and agent in (config := Config(file)).names:
        require_external(config, agent)
        return False
    before = file.read_bytes().decode() if file.exists() else ""
    added = ("" if not before else "\n" if before.endswith("\n") else "\n\n") + starter(agent)
    text = before + (added.replace("\n", "\r\n") if "\r\n" in before else added)
    with suppress(tomllib.TOMLDecodeError):
        if "app" not in tomllib.loads(text.removeprefix("\ufeff")):
            save(file, text)
            return True
    raise ConfigError(
        f"{file}: a table cannot be added to its agents, which are written inline or built in Python. Add an "
        f"external agent named {quoted(agent)} yourself, or give the hook a file of its own with --config."
    )


def save_remote(options: Options, url: str, token: str) -> None:
    """Keep a server's address and token outside the project, once the server has shown what the token can do."""
    if not re.fullmatch(r"https?://[^\s#?@]+", url):
        raise Invalid(f"--url: {quoted(url)} should look like https://sayso.example.com.")
    if not re.fullmatch("[!-~]+", token):
        raise Invalid("That is not a token. On the server, make one: sayso token create NAME --role caller")
    saved = {"url": url.rstrip("/"), "token": token}
    connection = Connection(options, saved)
    _probe(connection, "/api/calls/none", refused_with=404)
    if _probe(connection, "/api/me", refused_with=403):
        raise Forbidden(
            "This token can do more than put calls, and the agent could get hold of it. On the server, make "
            "one that cannot: sayso token create NAME --role caller"
        )
    storage.write(saved_at(options), saved)


def _probe(connection: Connection, path: str, *, refused_with: int) -> bool:
    """True if the server answers, and false if it refuses in the expected way."""
    try:
        connection.request(path)
    except HookError as error:
        if isinstance(error, Refusal) and error.status == refused_with:
            return False
        raise ConfigError(f"{error} Nothing was installed.") from None
    return True


def save(file: Path, text: str) -> None:
    """Replace the file in one step. A link stays a link, and the file keeps its permissions."""
    real = file.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if real.exists():
            shutil.copymode(real, draft)
        draft.write_bytes(text.encode())
        draft.replace(real)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
