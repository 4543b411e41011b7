"""`sayso.toml`: the same fields as `Agent`, `Policy` and `Rule`, with functions named by import path."""

from sayso.config.config import Config

__all__ = ["Config"]
