"""The clients that can have a hook, and where each keeps its settings."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    folder: str
    """The folder of its settings, in a project and in the user's home."""
    file: str
    """The file in that folder that lists hooks."""
    variable: str
    """The environment variable that moves the user's own settings."""
    below_variable: str = ""
    """Where those are, from the folder that the variable names."""
    per_second: int = 1
    """A second in the unit of its timeouts."""

    def user_folder(self) -> Path:
        moved = os.environ.get(self.variable)
        return Path(moved, self.below_variable).absolute() if moved else Path.home() / self.folder

    def settings_file(self, project: Path | None) -> Path:
        """That of a project or, with none, that of the user."""
        return (project / self.folder if project else self.user_folder()) / self.file


CLAUDE_CODE = Client("claude-code", "Claude Code", ".claude", "settings.json", "CLAUDE_CONFIG_DIR")
CODEX = Client("codex", "Codex", ".codex", "hooks.json", "CODEX_HOME")
GEMINI = Client("gemini", "Gemini CLI", ".gemini", "settings.json", "GEMINI_CLI_HOME", ".gemini", 1_000)
CLIENTS = {client.name: client for client in (CLAUDE_CODE, CODEX, GEMINI)}
