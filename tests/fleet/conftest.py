import json
import os
import signal

import pytest

import sayso
from sayso.runtime import heartbeat
from sayso.runtime.temporal import runner, workflow
from soak import runners, shop, traps
from soak.cluster import Cluster
from tests.waiting import until


def hurry():
    """In a runner: take over sooner than the default, which one test measures."""
    heartbeat.BEAT_SECONDS, heartbeat.GONE_SECONDS, heartbeat.SILENT_SECONDS = 0.1, 0.5, 3
    runner.BEAT_SECONDS, workflow.SILENT_SECONDS = 0.2, 3


def orders(*amounts, name="a"):
    """The input for one reply that pays these amounts."""
    return json.dumps([[[f"{name}{number}", amount] for number, amount in enumerate(amounts)]])


def clerks(db, advance="none", origin="soak", **settings):
    return sayso.Runtime([shop.clerk, shop.supervisor], db=db, origin=origin, advance=advance, **settings)


class Fleet:
    """`sayso runner` processes for the soak's shop."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def start(self, db, *options, prepare=hurry):
        self.processes.append(runners.start(self.folder, db, *options, prepare=prepare))
        return self.processes[-1]

    async def ready(self):
        await until(lambda: sum(it.get("event") == "started" for it in self.log()) == len(self.processes))

    def trap(self, place, what):
        traps.lay(self.folder, place, what)

    async def caught(self):
        pid, _ = await until(lambda: traps.sprung(self.folder))
        return next(each for each in self.processes if each.pid == pid)

    def thaw(self, process):
        os.kill(process.pid, signal.SIGCONT)

    def paid(self):
        return [each["args"] for each in shop.effects(self.folder) if each["tool"] == "pay"]

    def log(self):
        return [json.loads(line) for line in (self.folder / "runners.log").read_text().split("\n")[:-1]]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sayso.toml").write_text('app = "soak.shop:app"\n')
    (tmp_path / shop.EFFECTS).touch()
    (tmp_path / "runners.log").touch()
    fleet = Fleet(tmp_path)
    yield fleet
    for process in fleet.processes:
        process.kill()
        process.join()


@pytest.fixture
def own_postgres():
    """A server that the test may stop."""
    with Cluster() as cluster:
        yield cluster
