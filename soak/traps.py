"""Faults aimed at the worst moments, which one at a random time would rarely hit."""

import os
import signal
from enum import Enum
from pathlib import Path


class ToolFault(Enum):
    HANG = "hang"
    """The tool never returns."""
    TIMEOUT = "timeout"
    """The tool raises `TimeoutError`."""


def lay(folder: Path, place: str, what: signal.Signals | ToolFault) -> None:
    """The next runner that passes `place` sends itself the signal, or has its tool fail."""
    (folder / f"trap {place}").symlink_to(what.name)  # a link appears with its content, in one step


def spring(place: str, order: str) -> ToolFault | None:
    """Set off the trap at `place`, if there is one. A tool's fault is left to the caller to act out."""
    trap = Path(f"trap {place}")
    try:
        what = trap.readlink().name
        trap.rename(f"sprung {os.getpid()} {order}")
    except FileNotFoundError:
        return None
    if what in ToolFault.__members__:
        return ToolFault[what]
    signal.raise_signal(signal.Signals[what])
    return None


def sprung(folder: Path) -> tuple[int, str] | None:
    """The process that was caught and the order that it was on, once there is one."""
    for trap in folder.glob("sprung *"):
        _, pid, order = trap.name.split()
        trap.unlink()
        return int(pid), order
    return None
