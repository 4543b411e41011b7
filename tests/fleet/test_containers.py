"""The Dockerfile and the compose file, as far as they can be tried with no container engine.

Compose itself reads the file. Its commands then run as plain processes, with the settings that it gives them.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from soak.cluster import free_port
from tests.server.harness import Client
from tests.waiting import until

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "SAYSO_TOKEN": "a token for this test"}


def compose(*options, **settings):
    program = shutil.which(
        "docker-compose", path=f"{sys.prefix}/docker-compose/bin{os.pathsep}{os.environ['PATH']}"
    )
    assert program, "The tests need docker-compose. Run scripts/install-test-programs."
    command = [program, "--env-file", os.devnull, *options, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)


def instruction(name):
    return re.findall(rf"^{name} +(.*)", DOCKERFILE, re.MULTILINE)[-1]


class Container:
    """A service's process. Only addresses differ from its container's, since all share this machine's ports."""

    def __init__(self, service, addresses):
        self.port = str(free_port())
        settings = {name: addresses.get(value, value) for name, value in service["environment"].items()}
        self._environment = settings | {
            "PATH": str(Path(sys.executable).parent),
            "HOME": os.environ["XDG_DATA_HOME"],
        }
        [project] = service["volumes"]
        assert project["target"] == instruction("WORKDIR")
        command = self._here([*json.loads(instruction("ENTRYPOINT")), *service["command"]])
        self.process = subprocess.Popen(command, cwd=project["source"], env=self._environment)

    def _here(self, command):
        return [
            word.replace(instruction("EXPOSE"), self.port).replace("0.0.0.0", "127.0.0.1") for word in command
        ]

    def is_healthy(self):
        check = self._here(json.loads(instruction("HEALTHCHECK").partition("CMD")[2]))
        return subprocess.run(check, env=self._environment, capture_output=True).returncode == 0

    async def started(self):
        while not await asyncio.to_thread(self.is_healthy):
            assert self.process.poll() is None
            await asyncio.sleep(0.3)


@pytest.mark.also_on_temporal
async def test_the_services_take_a_call_from_its_pause_to_its_result(blank_postgres_db, engine, tmp_path):
    (project := tmp_path / "project").mkdir()
    named = "temporal://temporal:7233/default" if engine else ""
    profile = ["--profile", "temporal"] if engine else []
    read = compose(*profile, **SECRETS, SAYSO_PROJECT=str(project), SAYSO_ENGINE=named)
    services = json.loads(read.stdout)["services"]
    assert set(services) == {"server", "runner", "postgres", *profile[1:]}
    addresses = {"postgresql://sayso@postgres:5432/sayso": blank_postgres_db, named: engine or ""}
    server, runner = containers = [Container(services[name], addresses) for name in ("server", "runner")]
    try:
        await asyncio.gather(server.started(), runner.started())
        async with Client(f"http://127.0.0.1:{server.port}", SECRETS["SAYSO_TOKEN"]) as client:
            started = {"agent": "calculator", "input": "6*7", "interrupt": True}
            run = (await client.post("/api/runs?wait=60", json=started)).json()
            await client.decide(run)
            assert "42" in (await client.settled(run))["output"]
        for each in containers:
            each.process.send_signal(signal.SIGTERM)
        await until(lambda: all(each.process.poll() == 0 for each in containers))
        assert not server.is_healthy()
        assert list(project.iterdir()) == []  # it is mounted read-only
    finally:
        for each in containers:
            each.process.kill()


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(missing):
    refused = compose(**SECRETS | {missing: ""})
    assert refused.returncode != 0 and missing in refused.stderr


def test_the_image_is_not_root_and_copies_all_that_the_package_is_built_from(tmp_path):
    assert int(instruction("USER")) > 0
    for line in re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.MULTILINE):
        for name in line.split()[:-1]:
            assert f"!{name}" in (ROOT / ".dockerignore").read_text().splitlines()
            (tmp_path / name).symlink_to(ROOT / name)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("dist/sayso-*.whl"))) == 1
