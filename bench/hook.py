"""The time that a coding agent's hook adds to an allowed call, as whole processes, beside starting Python."""

import resource
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.hooks.workplace import StandIn, Workplace, answer, denial

CALLS = 200
WARM_UP = 10
TARGET_MS = 150
COMMAND = "git log --oneline -5 && grep -rn TODO src | head -20"


async def hook():
    """Under the starter policy, with the local server and SQLite. Each process is started by a shell."""
    with tempfile.TemporaryDirectory() as folder, Workplace(Path(folder), policy=None) as place:
        place.install("claude-code")
        session = StandIn(place).prompt()
        bare = shlex.join([sys.executable, "-E", "-P", "-c", "print({})"]) + " || exit 1"
        steps = {
            "starting Python": lambda: answer(place.start(bare, shell=True)) == {},
            "before the tool": lambda: denial(session.propose(COMMAND)) is None,
            "after the tool": lambda: session.report(COMMAND, tool_response={"stdout": "x" * 2_000}) == {},
        }
        elapsed, processor = {name: [] for name in steps}, {name: [] for name in steps}
        for _ in range(WARM_UP + CALLS):
            for name, step in steps.items():
                start, used = time.perf_counter(), _processor_seconds()
                assert step()
                elapsed[name].append((time.perf_counter() - start) * 1000)
                processor[name].append((_processor_seconds() - used) * 1000)
        assert [call["status"] for call in session.record()] == ["done"] * (WARM_UP + CALLS)

    medians = {}
    for name in steps:
        cuts = statistics.quantiles(elapsed[name][WARM_UP:], n=20)
        medians[name] = cuts[9]
        print(
            f"  {name:16} {CALLS} processes: median {cuts[9]:.1f} ms, 95th percentile {cuts[18]:.1f} ms, "
            f"processor time {statistics.median(processor[name][WARM_UP:]):.1f} ms"
        )
    python, before, after = medians.values()
    verdict = "met" if before + after <= TARGET_MS else "MISSED"
    print(
        f"time added to an allowed call, by both: {before + after:.1f} ms (target {TARGET_MS} ms: {verdict})"
    )
    print(f"time before the tool, to starting Python: {before / python:.1f}")


def _processor_seconds():
    """Of the child processes that have ended, so without the server's."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
