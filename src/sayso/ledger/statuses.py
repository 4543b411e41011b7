"""Every legal change of status. A status with no entry is final."""

from sayso.records import RunStatus

_NEVER_RUNS = {"rejected", "denied", "answered", "expired", "cancelled", "error"}

MOVES: dict[str, dict[str, set[str]]] = {
    "run": {
        # Only an external run, or one that a restore stops, skips "running".
        "queued": {"running", "paused", "done", "aborted", "failed"},
        "running": {"running", "queued", "paused", "done", "aborted", "failed"},
        "paused": {"queued", "done", "aborted"},
        "failed": {"queued", "aborted"},
    },
    "call": {
        "waiting": {"waiting", "approved", "unknown"} | _NEVER_RUNS,
        "approved": {"approved", "running", "waiting", "unknown", "denied", "expired", "cancelled", "error"},
        "running": {"running", "approved", "done", "error", "unknown", "cancelled", "released"},
        "unknown": {"unknown", "approved", "answered", "done", "error"},
    },
    "pause": {"open": {"decided", "superseded", "expired", "cancelled"}},
}

ACTIVE: tuple[RunStatus, ...] = ("queued", "running")
UNFINISHED: tuple[RunStatus, ...] = ("queued", "running", "paused")


def check(noun: str, old: str, new: str) -> None:
    if new not in MOVES[noun].get(old, ()):
        raise RuntimeError(f"A {noun} cannot go from {old} to {new}.")
