"""Compiles a policy's sensitive patterns with RE2, which never backtracks, so no pattern can hang a process."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=1_024)
def compiled(pattern: str) -> Any:
    """Raises `ValueError` for a pattern that cannot be used."""
    import re2  # here, so that a policy without patterns never loads it

    options = re2.Options()
    options.log_errors = False
    try:
        expression = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(
            f"is not a valid pattern: {cause}. Use RE2's syntax, which has no lookaround and no backreferences."
        ) from None
    if expression.search(""):
        raise ValueError("matches an empty text. Make it require a character, as with + in place of *.")
    return expression
