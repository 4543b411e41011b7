"""Works out whether an installed hook is in force, for `sayso check` and `sayso hook install`."""

import os
from collections.abc import Iterator
from pathlib import Path

from sayso.config import Config
from sayso.errors import ConfigError, SaysoError
from sayso.hooks.clients import CLIENTS, Client
from sayso.hooks.connection import Connection
from sayso.hooks.entries import Entry, entries_in, wanted_groups
from sayso.hooks.local import require_external
from sayso.hooks.options import HookError, Options
from sayso.hooks.settings_file import SettingsFile
from sayso.hooks.switches import why_skipped
from sayso.records import Record

_AGAIN = "Run `sayso hook install` again."


class HookStatus(Record):
    client: str
    installed: bool = False
    in_force: bool = False
    file: str | None = None
    """The client's settings file that has the hook."""
    agent: str | None = None
    problems: list[str] = []

    def lines(self) -> list[str]:
        title = CLIENTS[self.client].title
        if self.installed:
            state = "installed and in force" if self.in_force else "installed, but NOT in force"
            head = f"{title}: the hook in {self.file} is {state}."
        else:
            head = f"{title}: no hook is installed."
        return [head, *(f"  {problem}" for problem in self.problems)]


def hooks_of(client: Client, project: Path) -> list[HookStatus]:
    """The client's hooks in this project and for this user or, if it has none, one status that says so."""
    found, unreadable = [], []
    for file in dict.fromkeys([client.settings_file(project), client.settings_file(None)]):
        try:
            settings = SettingsFile(file)
        except ConfigError as error:
            unreadable.append(error.message)
            continue
        if entries := entries_in(settings):
            found.append(_status(client, settings, entries, project))
    return found or [HookStatus(client=client.name, problems=unreadable)]


def _status(client: Client, settings: SettingsFile, entries: list[Entry], project: Path) -> HookStatus:
    try:
        python, options = entries[0].command()
        agent, problems = options.agent, list(_why_broken(client, entries, python, options))
    except (ValueError, HookError):
        agent, problems = None, [f"Its command has been changed. {_AGAIN}"]
    problems += why_skipped(client, settings, entries, project)
    return HookStatus(
        client=client.name,
        installed=True,
        in_force=not problems,
        file=str(settings.path),
        agent=agent,
        problems=problems,
    )


def _why_broken(client: Client, entries: list[Entry], python: str, options: Options) -> Iterator[str]:
    if options.client != client.name:
        raise ValueError(options.client)
    for event, group in wanted_groups(options, python).items():
        command = group["hooks"][0]["command"]
        if not any(each.event == event and _always_runs(each, command) for each in entries):
            is_gate = client.events[event] == "before"
            effect = "calls can run unchecked" if is_gate else "it cannot do all its work"
            yield f"Its entry for {event} is missing or has been changed, so {effect}. {_AGAIN}"
    if not os.access(python, os.X_OK):
        yield f"There is no {python} here, so every call is denied. {_AGAIN}"
    try:
        if options.remote:
            Connection(options)
        else:
            require_external(Config(Path(options.config), db=options.ledger()), options.agent)
    except (HookError, SaysoError) as error:
        yield f"Every call is denied. {error}"


def _always_runs(entry: Entry, command: str) -> bool:
    """Whether the client runs this command for every tool, and waits for its answer."""
    handler = entry.handler
    narrowed = entry.group.get("matcher") not in (None, "", "*", ".*") or handler.get("if")
    detached = handler.get("async") or handler.get("asyncRewake")
    return (handler.get("type"), handler["command"]) == ("command", command) and not (narrowed or detached)
