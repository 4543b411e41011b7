"""Run the soak and print its figures. The exit status is 0 only if it finished and the checker found nothing."""

import argparse
import asyncio
import math
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from soak.checker import KINDS
from soak.cluster import Cluster
from soak.temporal import Temporal
from soak.trial import FAULTS, TEMPORAL_FAULTS, Plan, Report, Trial

ENGINES = ["postgresql", "temporal"]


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


def soak(plan: Plan, engine: str) -> Report:
    folder = Path(tempfile.mkdtemp(prefix="sayso-soak-"))
    print(f"Soaking on {engine} with seed {plan.seed}. Effects and logs are in {folder}.", flush=True)
    server = Temporal(durable=True) if engine == "temporal" else nullcontext()
    with Cluster(durable=True) as cluster, server as temporal:
        report = asyncio.run(Trial(plan, folder, cluster, temporal).run())
    for name, value in figures(report).items():
        print(f"{name:42} {value}")
    for kind, about in report.findings:
        print(f"FOUND {kind}: {about}")
    if not report.finished:
        print(f"The soak did not finish within {plan.limit_seconds:g} seconds.")
    elif not report.findings:
        shutil.rmtree(folder)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    option = parser.add_argument
    option("--engine", nargs="+", choices=ENGINES, default=ENGINES, help="default: one after the other")
    option("--approvals", type=int, default=4_000, help="approved payments to make, over all the engines")
    option("--seed", type=int, default=Plan.seed)
    option("--runners", type=int, default=Plan.runners)
    option("--rounds", type=int, default=1, help="how often each kind of fault strikes on each engine")
    option(
        "--fault",
        action="append",
        choices=[*FAULTS, *TEMPORAL_FAULTS],
        metavar="KIND",
        help="only these kinds",
    )
    option("--limit", type=float, default=Plan.limit_seconds, help="seconds on one engine before it gives up")
    given = parser.parse_args()

    approved, passed = 0, True
    for engine in given.engine:
        kinds = [*FAULTS, *TEMPORAL_FAULTS] if engine == "temporal" else FAULTS
        plan = Plan(
            approvals=math.ceil(given.approvals / len(given.engine)),
            seed=given.seed,
            runners=given.runners,
            runs_at_once=24,
            payments_at_once=8,
            raced=0.25,
            faults=[kind for kind in given.fault or kinds if kind in kinds] * given.rounds,
            limit_seconds=given.limit,
        )
        report = soak(plan, engine)
        approved += len(report.evidence.approvals())
        passed = passed and report.finished and not report.findings
    print(f"{'approved calls in all':42} {approved}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
