"""The `sayso` command. It is thin: every rule lives below it."""

from sayso.cli.app import main

__all__ = ["main"]
