"""`sayso runner` and `sayso serve` processes."""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import chdir
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from pathlib import Path

from sayso.cli import main

TOKEN = "a token for the soak alone"

Prepare = Callable[[], None]

forks = multiprocessing.get_context("forkserver")
# A process has only one such server, so the tests fork through this module too. A new process imports its
# parent's main module again, which for them is pytest.
forks.set_forkserver_preload(["pytest", "soak.preload"])


def fork(target: Callable[..., object], *args: object) -> BaseProcess:
    """Run a module-level function in a new process, in which sayso and LangChain are imported already."""
    with chdir(Path(__file__).parents[1]):  # where the server that forks has to start, to find this package
        forkserver.ensure_running()
    process = forks.Process(target=_with_environment, args=(dict(os.environ), target, *args), daemon=True)
    process.start()
    return process


def _with_environment(environment: dict[str, str], target: Callable[..., object], *args: object) -> None:
    """The process would otherwise have the environment of the time at which the first one was forked."""
    os.environ.clear()
    os.environ.update(environment)
    target(*args)


def start(folder: Path, db: str, *options: str, prepare: Prepare | None = None) -> BaseProcess:
    """A runner for the folder's sayso.toml, which logs to `runners.log` there. It calls `prepare` first."""
    return fork(_run, folder, ["runner", "--db", db, *options], prepare)


def serve(folder: Path, db: str, port: int) -> BaseProcess:
    """A server for the external callers, which advances no run."""
    return fork(_run, folder, ["serve", "--db", db, "--port", str(port), "--no-runner"], _set_token)


def _set_token() -> None:
    os.environ["SAYSO_TOKEN"] = TOKEN
    os.dup2(2, 1)


def _run(folder: Path, command: list[str], prepare: Prepare | None) -> None:
    os.chdir(folder)
    os.dup2(os.open("runners.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), 2)
    if prepare:
        prepare()
    main(command)
