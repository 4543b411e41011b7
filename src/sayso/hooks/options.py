"""The command line of the hook, which `sayso hook install` writes into a client's settings."""

from __future__ import annotations

import os


class HookError(Exception):
    """The hook cannot do its work. The message says why."""


class Options:
    """A hook uses either the local server of the sayso.toml at `config`, or the server saved under `remote`."""

    def __init__(
        self,
        client: str,
        *,
        agent: str,
        wait: str,
        config: str = "",
        db: str = "",
        remote: str = "",
        show: str = "",
    ) -> None:
        self.client = client
        self.agent = agent
        self.wait = float(wait)
        """The seconds after which the hook gives up and denies the call."""
        self.config = config
        self.db = db
        self.remote = os.path.basename(remote)
        self.show = show
        """If set, a pause is opened in the browser."""

    @classmethod
    def parse(cls, words: list[str]) -> Options:
        try:
            client, *pairs = words
            return cls(client, **dict(pair.removeprefix("--").split("=", 1) for pair in pairs))
        except (TypeError, ValueError):
            raise HookError("Its command line is not valid. Run `sayso hook install` again.") from None

    def ledger(self) -> str | None:
        """The ledger to use in place of that of sayso.toml, if any."""
        return self.db or os.environ.get("SAYSO_DB") or None

    def words(self) -> list[str]:
        named = vars(self) | {"client": "", "wait": f"{self.wait:.10g}"}
        return [self.client, *(f"--{name}={value}" for name, value in named.items() if value)]
