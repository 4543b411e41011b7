"""A throwaway Temporal server: the development server of Temporal's command line, on the loopback address."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from soak.cluster import free_port

_SETTINGS = {
    # With a handful of runners, spreading a task queue over four partitions only adds forwarding.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}


class Temporal:
    def __init__(self, *, durable: bool = False, port: int | None = None) -> None:
        """Without `durable` it keeps its state in memory, so a restart loses every workflow."""
        program = shutil.which("temporal") or shutil.which("temporal", path=Path(sys.prefix, "temporal/bin"))
        if not program:
            raise RuntimeError(
                "Temporal is not installed. Run scripts/install-test-programs, or put `temporal` on PATH."
            )
        self._program = program
        self._durable = durable
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"temporal://{self.address}/default"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-temporal-"))
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        command = [
            self._program,
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]
        command += [f"--dynamic-config-value={name}={value}" for name, value in _SETTINGS.items()]
        if self._durable:  # against a kill of the process, for which it needs no fsync
            command += [
                "--db-filename=state.db",
                "--sqlite-pragma=journal_mode=WAL",
                "--sqlite-pragma=synchronous=OFF",
            ]
        log, environment = self._folder / "log", os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=self._folder, env=environment
            )
        while f":{self.port}" not in log.read_text():  # it prints its address once it serves
            if self._process.poll() is not None:
                raise RuntimeError(f"Temporal did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def erase(self) -> None:
        """Delete the state of a server that is stopped."""
        for file in self._folder.glob("state.db*"):
            file.unlink()

    def stop(self) -> None:
        """As in a crash."""
        if self._process:
            self._process.kill()
            self._process.wait()
