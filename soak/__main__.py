"""Run the soak and print its figures. The exit status is 0 only if it finished and the checker found nothing."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from soak.checker import KINDS
from soak.cluster import Cluster
from soak.trial import FAULTS, Plan, Report, Trial


def figures(report: Report) -> dict[str, object]:
    evidence = report.evidence
    doubted = [pause for pause in evidence.pauses if "retry" in pause.choices]
    found = Counter(kind for kind, _ in report.findings)
    return {
        "seconds": round(report.seconds),
        "runs": dict(Counter(run.status for run in evidence.runs.values())),
        "approved calls": len(evidence.approvals()),
        "approved calls of external callers": sum(
            bool(evidence.calls[id].external) for id in evidence.approvals()
        ),
        "effects": dict(Counter(effect["tool"] for effect in evidence.effects)),
        "decisions accepted": dict(Counter(type for *_, type in evidence.receipts)),
        "decisions that lost a race": report.conflicts,
        "faults": dict(report.struck),
        "unknown outcomes": dict(
            Counter(it.decisions[0].type if it.decisions else it.status for it in doubted)
        ),
        "calls asked about again after a deploy": len(evidence.asked_because("that was not shown")),
        "calls past their time limit": len(evidence.asked_because("time limit")),
        "approved calls that raised a timeout": len(evidence.asked_because("TimeoutError")),
        "repeats of a timed-out call that paused": len(evidence.asked_because("started earlier")),
        "late results": sum(call.late is not None for call in evidence.calls.values()),
        **{
            f"seconds to take over after a {verb}": sorted(round(each, 1) for each in seconds)
            for verb, seconds in report.takeovers.items()
        },
        **{kind: found[kind] for kind in KINDS},
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--approvals", type=int, default=Plan.approvals, help="approved payments to make")
    parser.add_argument("--seed", type=int, default=Plan.seed)
    parser.add_argument("--runners", type=int, default=Plan.runners)
    parser.add_argument("--rounds", type=int, default=2, help="how often each kind of fault strikes")
    parser.add_argument("--limit", type=float, default=Plan.limit_seconds, help="seconds before it gives up")
    given = parser.parse_args()
    faults = FAULTS * given.rounds
    plan = Plan(given.approvals, given.seed, given.runners, faults=faults, limit_seconds=given.limit)

    folder = Path(tempfile.mkdtemp(prefix="sayso-soak-"))
    print(f"Soaking with seed {plan.seed}. Effects and logs are in {folder}.", flush=True)
    with Cluster(durable=True) as cluster:
        report = asyncio.run(Trial(plan, folder, cluster).run())
    for name, value in figures(report).items():
        print(f"{name:42} {value}")
    for kind, about in report.findings:
        print(f"FOUND {kind}: {about}")
    if not report.finished:
        print(f"The soak did not finish within {plan.limit_seconds:g} seconds.")
    if report.findings or not report.finished:
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
