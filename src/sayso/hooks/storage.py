"""Where hooks keep their tokens and notes: in the user's data folder, outside every project."""

from __future__ import annotations

import json
import os
import sys
from _blake2 import blake2b  # `hashlib` has the same one, and loads OpenSSL first

from sayso.hooks.options import HookError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def path(*names: str) -> str:
    """A place beside the owner's token, which the starter policy denies to the agent."""
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    if not os.path.isabs(data := os.environ.get("XDG_DATA_HOME", "")):  # a relative one is in the project
        data = os.path.expanduser(usual)
    if not os.path.isabs(data):
        raise HookError("It has no folder for its token. Set HOME to a full path.")
    return os.path.join(data, "sayso", "consoles", "hooks", *names)


def digest(*parts: object) -> str:
    """A file's name for these JSON values."""
    return blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def read(file: str) -> Any:
    """The JSON in a file, or `None` if it is missing or damaged."""
    try:
        with open(file, "rb") as stream:
            return json.load(stream)
    except (FileNotFoundError, ValueError):
        return None


def write(file: str, value: object) -> None:
    """Only the user can read the file, and a hook that runs at the same time never sees half of it."""
    os.makedirs(os.path.dirname(file), mode=0o700, exist_ok=True)
    draft = os.path.join(os.path.dirname(file), f".{os.getpid()}")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        json.dump(value, stream)
    os.replace(draft, file)
