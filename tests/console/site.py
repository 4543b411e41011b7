"""`sayso serve` from an installed wheel, as a process, with a client for what tests set up and check."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from sayso.ledger import Ledger, tables, tokens
from tests.effects import Effects

ROOT = Path(__file__).parents[2]
OWNER = "the-owners-token"


def install_wheel(folder):
    """Builds the wheel and installs it, without its dependencies, in `folder / "site"`."""
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    [wheel] = folder.glob("*.whl")
    options = ["--quiet", "--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", folder / "site", wheel], check=True
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(look, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Site:
    def __init__(self, installed, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.effects = Effects(folder / "effects.jsonl")
        self.api = httpx2.Client(
            base_url=f"{self.url}/api", headers={"Authorization": f"Bearer {OWNER}"}, timeout=90
        )
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SAYSO_")
        } | {
            "PYTHONPATH": os.pathsep.join([str(installed), str(ROOT)]),
            "SAYSO_TOKEN": OWNER,
            "XDG_DATA_HOME": str(folder / "user-data"),
            "LOGNAME": "owner",
        }
        self._command = [sys.executable, installed / "bin" / "sayso"]
        self._tokens = {"owner": OWNER}
        (folder / "sayso.toml").write_text('app = "tests.console.agents:runtime"\ndb = "ledger.db"\n')

    def start(self, command=None):
        command = command or [*self._command, "serve", "--port", str(self.port)]
        self._process = subprocess.Popen(command, cwd=self.folder, env=self._environment)
        until(self._answers)

    def _answers(self):
        assert self._process.poll() is None, "the server has exited"
        try:
            return self.api.get("/me")
        except httpx2.TransportError:
            return False

    def stop(self, *, kill=False):
        self._process.kill() if kill else self._process.terminate()
        self._process.wait(60)

    def sayso(self, *arguments):
        command = [*self._command, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=self._environment, text=True).strip()

    def token(self, name):
        """Anyone starts, but finance-… review for the group finance, "colleague" does both and "auditor" reads."""
        if name not in self._tokens:
            roles, groups = (["review"], ["finance"]) if "finance" in name else (["start"], [])
            roles += ["review"] if name == "colleague" else []
            roles = ["auditor"] if name == "auditor" else roles
            _, self._tokens[name] = self.on_ledger(
                lambda ledger: ledger.write(lambda tx: tokens.add(tx, name, roles, groups))
            )
        return self._tokens[name]

    def on_ledger(self, work):
        """Awaits `work(ledger)` in another thread, since Playwright holds this one's event loop."""

        async def opened():
            async with Ledger.open(self.folder / "ledger.db") as ledger:
                return await work(ledger)

        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, opened()).result()

    def get(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def run(self, agent, input, **fields):
        """A run, once it has paused or ended."""
        body = {"agent": agent, "input": input, **fields}
        return self.api.post("/runs", params={"wait": 60}, json=body).raise_for_status().json()

    def propose(self, name, /, **args):
        """The pause of a call that the support agent makes."""
        return self.pause("support", json.dumps({"name": name, "args": args}))

    def call(self, name, /, thread="", **args):
        """A call of the external agent, by default in a new named thread."""
        thread = os.urandom(8).hex() if thread == "" else thread
        about = {"agent": "coder", "thread": thread, "cwd": "/work/shop", "request": "Make the tests pass."}
        return self.api.post("/calls", json={"name": name, "args": args, **about}).raise_for_status().json()

    def pause(self, agent, input, **fields):
        [pause] = self.run(agent, input, **fields)["pauses"]
        return pause

    def decide(self, pause, type, by="owner", **fields):
        headers = {"Authorization": f"Bearer {self.token(by)}"}
        body = {"type": type, **fields}
        self.api.post(f"/pauses/{pause['id']}/decision", json=body, headers=headers).raise_for_status()

    def expire(self, pause):
        """Moves the pause's deadline to now. The server enforces it when a decision comes."""

        def overdue(tx):
            tx.update(tables.pauses, pause["id"], {"expires_at": tx.now})

        self.on_ledger(lambda ledger: ledger.write(overdue))
        assert self.api.post(f"/pauses/{pause['id']}/decision", json={"type": "reject"}).status_code == 409

    def settled(self, pause):
        """The pause's run at its next stop, once the pause has closed."""
        until(lambda: self.get(f"/pauses/{pause['id']}")["status"] != "open")
        return self.get(f"/runs/{pause['run']}", wait=60)

    def tidy(self):
        """Leaves an empty inbox, and no effects."""
        for status in ("queued", "running", "paused"):
            for run in self.get("/runs", status=status, limit=200)["items"]:
                self.api.post(f"/runs/{run['id']}/abort")
        self.effects.path.unlink(missing_ok=True)
