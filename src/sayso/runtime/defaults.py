"""The ledger, the engine, the origin and the user name that a `Runtime` assumes when it is given none."""

import getpass
import os
import sys
from pathlib import Path

from sayso import limits
from sayso.records import Reviewer


def ledger() -> str:
    from platformdirs import user_data_path

    return os.environ.get("SAYSO_DB") or str(user_data_path("sayso", appauthor=False) / "ledger.db")


def ledger_beside(settings: Path) -> Path:
    """The ledger of a `sayso.toml` that names none."""
    return settings.resolve().parent / ".sayso" / "ledger.db"


def engine() -> str | None:
    return os.environ.get("SAYSO_ENGINE", "").strip() or None


def origin(db: str | Path | None) -> str:
    """Every script on a machine shares the default ledger, so there each has an origin of its own."""
    if db or os.environ.get("SAYSO_DB"):
        return "python"
    return f"python:{Path(getattr(sys.modules['__main__'], '__file__', None) or '.').resolve()}"


def reviewer(by: str | Reviewer | None) -> Reviewer:
    name = by.name if isinstance(by, Reviewer) else user() if by is None else by
    limits.check_name(name, "by")
    return by if isinstance(by, Reviewer) else Reviewer(name)


def user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container can run under an id that has no name
        return f"uid {os.getuid()}"
