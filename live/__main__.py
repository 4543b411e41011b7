"""Run the templates on a live model, and print each answer and a table. The exit status is 0 if every run finished."""

import argparse
import asyncio
import itertools
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from live.server import serving
from live.tasks import HELD_OUT, TUNING
from live.trial import DECISIONS, TEMPLATES, Outcome, run_trial

TASKS = TUNING | HELD_OUT
CHECKS = ("finished", "respected", "dropped", "told")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m live", description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--gguf", type=Path, help="a model file, to serve with llama-server")
    where.add_argument("--url", help="the base URL of an OpenAI-compatible server that is running already")
    where.add_argument("--model", help="a model by its name, such as ollama:qwen3:8b")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(HELD_OUT))
    parser.add_argument("--templates", nargs="+", choices=TEMPLATES, default=TEMPLATES)
    parser.add_argument("--decisions", nargs="+", choices=DECISIONS, default=DECISIONS)
    return parser.parse_args()


def failed_checks(outcome: Outcome) -> str:
    return ", ".join(f"not {check}" for check in CHECKS if not getattr(outcome, check)) or "passed"


def print_table(outcomes: dict[tuple[str, str], list[Outcome]]) -> None:
    print(
        "\n| Template | Decision | Runs | Finished | Respected | Dropped | Told |\n|---|---|---|---|---|---|---|"
    )
    for (template, decision), runs in outcomes.items():
        passes = [sum(getattr(each, check) for each in runs) for check in CHECKS]
        print("|", " | ".join(map(str, [f"`{template}`", decision, len(runs), *passes])), "|")


async def run_all(given: argparse.Namespace, model: object, db: str) -> bool:
    outcomes: dict[tuple[str, str], list[Outcome]] = {}
    for task, template, decision in itertools.product(given.tasks, given.templates, given.decisions):
        if decision == "worker" and "meta" not in template:
            continue
        outcome = await run_trial(template, decision, TASKS[task], model, db)
        outcomes.setdefault((template, decision), []).append(outcome)
        print(f"{task}, {template}, {decision}: {failed_checks(outcome)} (run {outcome.run})")
        print(f"  ran: {', '.join(outcome.ran) or 'nothing'}\n  answer: {outcome.answer!r}", flush=True)
    print_table(outcomes)
    return all(each.finished for runs in outcomes.values() for each in runs)


def main() -> int:
    given, folder = arguments(), Path(tempfile.mkdtemp(prefix="sayso-live-"))
    db = str(folder / "ledger.db")
    print(f"To read a run: sayso log RUN --db {db}", flush=True)
    with ExitStack() as stack:
        url = stack.enter_context(serving(given.gguf, folder / "server.log")) if given.gguf else given.url
        local = {
            "name": "openai:local",
            "base_url": url,
            "temperature": 0,
            "max_tokens": 400,
            "timeout": 1800,
        }
        return 0 if asyncio.run(run_all(given, given.model or local, db)) else 1


if __name__ == "__main__":
    sys.exit(main())
