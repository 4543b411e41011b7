"""The `sayso` command. It parses arguments and prints results, and leaves every rule to the layers below."""

from sayso.cli.app import main

__all__ = ["main"]
