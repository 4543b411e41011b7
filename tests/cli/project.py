"""A folder with a sayso.toml, and the ways to run the command in it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pexpect
import pytest

from sayso.cli import main

SETTINGS = """
model = { import = "shop:model" }

[agents.support]
tools = ["shop:tools"]

[agents.support.policy]
ask = ["refund", "write"]
"""
LARGE_REFUNDS = """
[[agents.support.policy.rules]]
tool = "refund"
facts = "shop:order_facts"
when = "facts.total > 100"
reason = "Refund over $100"
reviewers = ["finance"]
approvals = 2
expires_after = "1h"
"""
COMMAND = [sys.executable, "-m", "sayso"]


def calls(*proposed):
    """The input that makes the project's model propose these calls."""
    return json.dumps(proposed)


REFUND = calls(("refund", {"order": "007", "amount": 20}))


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, folder, capfd):
        self.folder, self._capfd = folder, capfd
        self.file = folder / "sayso.toml"
        self.file.write_text(SETTINGS)
        shutil.copy(Path(__file__).with_name("shop.py"), folder)
        self.children = []

    def add(self, settings):
        self.file.write_text(self.file.read_text() + settings)

    def __call__(self, *args):
        """Run the command in this process, which spares the import of LangChain."""
        stdout = os.dup(1)
        try:
            with pytest.raises(SystemExit) as exit:
                main(args)
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
        return Result(exit.value.code or 0, *self._capfd.readouterr())

    def process(self, *args, input=""):
        done = subprocess.run([*COMMAND, *args], input=input, capture_output=True, text=True, timeout=200)
        return Result(done.returncode, done.stdout, done.stderr)

    def terminal(self, *args, command=COMMAND, **env):
        env = os.environ | {"TERM": "xterm", "NO_COLOR": "1"} | env
        child = pexpect.spawn(
            command[0], [*command[1:], *args], env=env, encoding="utf-8", timeout=120, dimensions=(50, 160)
        )
        self.children.append(child)
        return child

    def pause(self, text=REFUND, *options):
        """Start a run that pauses, and return its first pause."""
        result = self("run", "support", text, "--json", *options)
        assert result.status == 3, result
        return result.json["pauses"][0]


def ended(child):
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("LOGNAME", "ops")
    made = Project(tmp_path, capfd)
    yield made
    for child in made.children:
        child.close(force=True)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
