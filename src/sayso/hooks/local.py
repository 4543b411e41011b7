"""Finds or starts the local server for a hook, and saves its address with a token that has only the role `caller`.

The hook runs this as a process of its own, since it reads sayso.toml and opens the ledger. Given a pause, it
also opens that in the browser.
"""

import asyncio
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from filelock import FileLock

from sayso.config import Config
from sayso.config.external import is_external
from sayso.config.section import Section
from sayso.errors import ConfigError, SaysoError, quoted
from sayso.gate.external_agent import ExternalAgent
from sayso.hooks import storage
from sayso.hooks.connection import saved_at
from sayso.hooks.options import Options
from sayso.ledger import Ledger, tokens
from sayso.notify import address, local_server
from sayso.runtime import defaults


def require_external(config: Config, agent: str) -> None:
    """Raise unless the settings have this agent, with a valid policy, and it can take a hook's calls."""
    if not isinstance(config.agent(agent), ExternalAgent):
        raise ConfigError(
            f"{config.file}: sayso runs the agent {quoted(agent)} itself, so a hook cannot use it. Choose "
            "another name with --agent."
        )


async def prepare(options: Options, pause: str | None) -> None:
    file = Path(options.config)
    modified = file.stat().st_mtime_ns
    config = Config(file, db=options.ledger())
    require_external(config, options.agent)
    async with Ledger.open(config.db) as ledger:
        port = config.server.get("port")
        server = local_server.ensure(ledger, file, config.db, port=port, may_replace=_serves_no_hook)
        if server.settings not in (None, str(file)):
            raise ConfigError(
                f"The server of this ledger, process {server.pid}, has the policies of {server.settings} and "
                f"not those of {file}. Set `db` in one of the two, to give it a ledger of its own."
            )
        saved = saved_at(options)
        with FileLock(f"{saved}.lock"):
            token = await _caller_token(ledger, options.client, (storage.read(saved) or {}).get("token", ""))
            found = {"url": server.url, "token": token, "pid": server.pid, "config_modified": modified}
            inodes = {str(kept): kept.stat().st_ino} if (kept := ledger.database.file) else {}
            storage.write(saved, found | {"inodes": inodes})
        if pause and (link := address.console_link(ledger, pause, signed_in=True)):
            _open_in_browser(link)


def _serves_no_hook(file: Path) -> bool:
    """A server of such settings was started only to show a gateway's pauses, which any other server does too."""
    try:
        top = Section.of_file(file)
    except ConfigError:
        return False
    agents = top["agents"].written or {}
    return top["app"].written is None and not any(is_external(top["agents"][name]) for name in agents)


async def _caller_token(ledger: Ledger, client: str, saved: str) -> str:
    if await ledger.read(partial(tokens.find, secret=saved)):
        return saved
    _, secret = await ledger.write(lambda tx: tokens.add(tx, f"{client} ({defaults.user()})", ["caller"]))
    return secret


def _open_in_browser(link: str) -> None:
    """In a process of its own, since some browsers do not return until they are closed."""
    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", "webbrowser", link]
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


if __name__ == "__main__":
    words, *pauses = sys.argv[1:]
    try:
        asyncio.run(prepare(Options.parse(json.loads(words)), next(iter(pauses), None)))
    except (SaysoError, OSError) as error:
        sys.exit(str(error))
