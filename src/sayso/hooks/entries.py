"""The entries that make a client run the hook: what they should be, and those that a settings file has."""

import math
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sayso.errors import ConfigError
from sayso.hooks.clients import CLAUDE_CODE, CLIENTS, GEMINI, Client
from sayso.hooks.options import Options
from sayso.hooks.settings_file import SettingsFile

NAME = "sayso"
"""What Gemini CLI calls the hook."""
MARGIN_SECONDS = 10
"""How long before its client's timeout the hook gives up."""

_SHORT_SECONDS = 60
"""The timeout at the events where nobody is waited for. No client has a shorter default."""
# -E and -P keep files in the agent's folder from being imported in place of Python's own.
_RUN = ["-E", "-P", "-m", "sayso.hooks"]
_OR_BLOCK = (
    "echo 'The hook of sayso could not run, so this call did not. Run: sayso hook install' >&2; exit 2"
)


@dataclass(frozen=True)
class Entry:
    """A command that runs the hook. Every client lists them as `hooks.EVENT[group].hooks[index]`."""

    event: str
    group_index: int
    index: int
    group: dict[str, Any]

    @property
    def handler(self) -> dict[str, Any]:
        return dict(self.group["hooks"][self.index])

    @property
    def place(self) -> list[str | int]:
        """Where it is, together with its group if it has that to itself."""
        group: list[str | int] = ["hooks", self.event, self.group_index]
        return group if len(self.group["hooks"]) == 1 else [*group, "hooks", self.index]

    def command(self) -> tuple[str, Options]:
        """The Python that it runs, and its options. Raises `ValueError` or `HookError` if it has been garbled."""
        python, *words = shlex.split(self.handler["command"])
        return python, Options.parse(words[len(_RUN) : words.index("||")])

    def seconds(self, client: Client) -> float:
        """How long the client lets it run."""
        timeout = self.handler.get("timeout")
        return timeout / client.per_second if isinstance(timeout, int | float) else _SHORT_SECONDS


def wanted_groups(options: Options, python: str = sys.executable) -> dict[str, dict[str, Any]]:
    """The group to list under each event of the client."""
    client, groups = CLIENTS[options.client], {}
    run = shlex.join([python, *_RUN, *options.words()])
    for event, step in client.events.items():
        # The shell covers a Python that is missing or killed. Only a call is blocked by that.
        command, seconds, more = f"{run} || exit 1", _SHORT_SECONDS, {}
        if step == "before":
            command, seconds = f'{run} || /bin/sh -c "{_OR_BLOCK}"', math.ceil(options.wait) + MARGIN_SECONDS
            more = {"statusMessage": "Asking sayso. If this lasts, the call is in your sayso inbox."}
            more |= {"onFailure": "block"} if client is CLAUDE_CODE else {}
        handler = {"type": "command", "command": command, "timeout": seconds * client.per_second}
        groups[event] = {"hooks": [handler | ({"name": NAME} if client is GEMINI else more)]}
    return groups


def entries_in(settings: SettingsFile) -> list[Entry]:
    hooks = settings.value.get("hooks")
    return [
        Entry(event, group_index, index, group)
        for event, groups in (hooks.items() if isinstance(hooks, dict) else ())
        for group_index, group in _objects_in(groups)
        for index, handler in _objects_in(group.get("hooks"))
        if " -m sayso.hooks " in str(handler.get("command"))
    ]


def longest_wait(client: Client) -> float:
    """How long the hook may take under the timeouts in the client's settings, which a person may have lowered."""
    timeouts = [math.inf]
    for project in (None, Path.cwd(), *Path.cwd().parents):
        with suppress(ConfigError):
            entries = entries_in(SettingsFile(client.settings_file(project)))
            timeouts += [
                each.seconds(client) for each in entries if client.events.get(each.event) == "before"
            ]
    return max(min(timeouts) - MARGIN_SECONDS, min(timeouts) / 2)


def _objects_in(value: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    listed = value if isinstance(value, list) else []
    return ((index, each) for index, each in enumerate(listed) if isinstance(each, dict))
