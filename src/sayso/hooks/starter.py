"""The policy that a coding agent starts with, as text for `sayso.toml`."""

from importlib.resources import files

import tomlkit


def starter(agent: str) -> str:
    """The `[agents.NAME]` table with its policy. It names the tools of all three clients, so they can share it."""
    text = files("sayso.hooks").joinpath("starter.toml").read_text(encoding="utf-8")
    return text.replace("[agents.coder", f"[agents.{tomlkit.key(agent).as_string()}")
