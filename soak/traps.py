"""Faults aimed at the worst moments, which one at a random time would rarely hit."""

import os
import signal
from pathlib import Path


def lay(folder: Path, place: str, what: signal.Signals) -> None:
    """The next runner that passes `place` sends itself the signal."""
    (folder / f"trap {place}").symlink_to(what.name)  # a link appears with its content, in one step


def spring(place: str, order: str) -> None:
    trap = Path(f"trap {place}")
    try:
        what = signal.Signals[trap.readlink().name]
        trap.rename(f"sprung {os.getpid()} {order}")
    except FileNotFoundError:
        return
    signal.raise_signal(what)


def sprung(folder: Path) -> tuple[int, str] | None:
    """The process that was caught and the order that it was on, once there is one."""
    for trap in folder.glob("sprung *"):
        _, pid, order = trap.name.split()
        trap.unlink()
        return int(pid), order
    return None
