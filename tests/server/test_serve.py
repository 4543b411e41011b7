"""`sayso serve` and `sayso token`, as processes."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from sayso.ledger import Ledger
from sayso.notify import address
from tests.server import test_oidc
from tests.server.harness import Client, eventually, refusal

SAYSO = [sys.executable, "-m", "sayso"]
APP = """
import pathlib, time
import sayso
from sayso.testing import ScriptedModel, call

def refund(amount: int) -> str:
    "Pay money back, once the file `go` exists."
    with open("refunds", "a") as file:
        file.write(f"{amount}\\n")
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    return "paid"

model = ScriptedModel([call("refund", amount=5), "Done."])
runtime = sayso.Runtime([sayso.Agent("shop", model=model, tools=[refund])])
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sayso.toml").write_text("")


def sayso(*args, status=0):
    done = subprocess.run([*SAYSO, *args], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@asynccontextmanager
async def serving(*args):
    with Path("log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *SAYSO, "serve", "--port", "0", *args, stdout=subprocess.PIPE, stderr=log
        )
    try:
        line = (await process.stdout.readline()).decode()
        assert line.startswith("Console"), Path("log").read_text()
        process.link = line.split()[1]
        process.url = process.link.partition("/#")[0].rstrip("/")
        process.token = parse_qs(urlsplit(process.link).fragment).get("token", [None])[0]
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_sigterm_ends_streams_and_lets_the_tool_finish_and_the_next_server_takes_the_same_token():
    Path("shop.py").write_text(APP)
    Path("sayso.toml").write_text('app = "shop:runtime"')
    async with serving() as first, Client(first.url, first.token) as owner, owner.events() as stream:
        assert first.url.startswith("http://127.0.0.1:")
        run = await owner.start(None, None, interrupt=True)
        await owner.decide(run)
        held = asyncio.create_task(owner.settled(run))
        await eventually(Path("refunds").exists)
        await owner.read("/api/me")

        first.send_signal(signal.SIGTERM)

        while await stream.frame():
            pass
        assert (await held)["status"] in ("queued", "running")
        Path("go").touch()
        assert await first.wait() == 0
    log = Path("log").read_text()
    assert '"error"' not in log and "Traceback" not in log and first.token not in log

    async with serving() as second, Client(second.url, first.token) as owner:
        assert (await owner.settled(run))["output"] == "Done."
    assert (Path("refunds").read_text(), second.token) == ("5\n", first.token)
    assert not any(
        first.token.encode() in file.read_bytes()
        for file in Path(".sayso").glob("ledger.db*")
        if file.is_file()
    )


async def test_server_with_no_runner_only_takes_requests_and_does_not_print_a_token_it_was_given(monkeypatch):
    Path("shop.py").write_text(APP)
    Path("sayso.toml").write_text('app = "shop:runtime"')
    monkeypatch.setenv("SAYSO_TOKEN", "given\r\n")
    async with serving("--no-runner") as server, Client(server.url, "given") as owner:
        run = await owner.post("/api/runs?wait=1", json={"agent": "shop", "input": "hi"})
        assert (run.json()["status"], server.token) == ("queued", None)


async def test_tokens_and_jwts_sign_in_side_by_side_until_revoked(receiver):
    test_oidc.publish(receiver, "RS256")
    Path("sayso.toml").write_text(f'[server.oidc]\nissuer = "{receiver.url}"\naudience = "sayso"')
    secret = sayso("token", "create", "finance-1", "--role", "Review", "--group", "finance, audit").strip()
    async with (
        serving() as server,
        Client(server.url, secret) as holder,
        Client(server.url, test_oidc.token(receiver)) as member,
    ):
        me = {"name": "finance-1", "roles": ["review"], "groups": ["finance", "audit"]}
        assert await holder.read("/api/me") == me
        assert (await member.read("/api/me"))["name"] == "user-1"
        listed = sayso("token", "list", "--json")
        assert [each["roles"] for each in json.loads(listed)["items"]] == [["review"], ["admin"]]
        assert secret not in listed

        sayso("token", "revoke", "finance-1")

        assert refusal(await holder.get("/api/me")) == (401, "unauthenticated")


async def test_open_hands_the_link_to_the_browser_and_others_find_the_console_while_it_lives(monkeypatch):
    browser = Path("browser").resolve()
    browser.write_text('#!/bin/sh\nprintf %s "$1" > opening && mv opening opened')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    async with Ledger.open(".sayso/ledger.db") as ledger:
        async with serving("--open") as server:
            await eventually(Path("opened").exists)
            assert Path("opened").read_text() == server.link
            assert address.console_link(ledger, "ab") == f"{server.url}/#/inbox/ab"
            assert address.console_link(ledger, "ab", signed_in=True) == f"{server.link}&pause=ab"
        assert address.console_link(ledger, "ab") is None
    [saved] = Path(os.environ["XDG_DATA_HOME"]).rglob("*.token")
    assert saved.stat().st_mode & 0o077 == 0


def test_mistakes_are_explained():
    assert 'Did you mean "review"?' in sayso("token", "create", "ops", "--role", "reveiw", status=1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port} is in use" in sayso("serve", "--port", port, status=1)
    Path("sayso.toml").write_text('[server]\nhsots = ["sayso.example"]')
    assert 'server.hsots: there is no such setting. Did you mean "hosts"?' in sayso(
        "serve", "--port", "0", status=1
    )
