"""`sayso gateway` as a process that is killed, stopped or set up wrongly."""

import asyncio
import os
import re
import signal
import subprocess
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters

from sayso import Approve, McpServer, Respond, Runtime
from sayso.config import Config
from tests.gateway.conftest import (
    command,
    eventually,
    http_client,
    ledger_of,
    next_pause,
    sayso,
    served,
    serving,
    settings,
    text,
)
from tests.tools import servers
from tests.tools.servers import notes

SLOW = {"text": "a", "then": "wait"}
BRIEF_CLAIMS = """
import os, pathlib, runpy, sys
import sayso.gate.caller
sayso.gate.caller.CLAIM_SECONDS = 2
pathlib.Path(sys.argv.pop(1)).write_text(str(os.getpid()))
runpy.run_module("sayso", run_name="__main__")
"""


@asynccontextmanager
async def started(file, db, *options):
    """A client of a new gateway process, and that process's id."""
    target, pid = command(file, "--db", db, *options), file.with_name("pid")
    args = ["-c", BRIEF_CLAIMS, str(pid), *target["args"][2:]]
    async with Client(StdioServerParameters(**target | {"args": args})) as client:
        yield client, int(pid.read_text())


@asynccontextmanager
async def successor(file, db, **more):
    """A client named "assistant" of a gateway with the same servers, policy and origin, in this process."""
    dead = Config(file, db=db).gateway
    same = {"policy": dead.policy, "origin": dead.origin.removeprefix("gateway:")}
    async with served(db, *dead.servers, **same, **more) as gate, gate.client("assistant") as client:
        yield client


async def signalled_during(client, pid, folder, signal_number):
    calling = asyncio.create_task(client.call_tool("note", SLOW))
    await eventually(lambda: asyncio.to_thread(notes, folder))
    os.kill(pid, signal_number)
    await asyncio.sleep(0.3)
    (folder / "go").touch()
    with suppress(MCPError):
        await calling


async def test_a_pause_outlives_its_gateway_and_another_collects_it(sqlite_db, tmp_path):
    file = settings(tmp_path, servers.shaky(tmp_path), hold=0.05)
    async with Runtime(db=sqlite_db) as runtime:
        async with started(file, sqlite_db) as (client, pid):
            assert "sayso inbox" in text(await client.call_tool("note", {"text": "a"}))
            os.kill(pid, signal.SIGKILL)
        await runtime.decide((await next_pause(runtime)).id, Approve())
        async with started(file, sqlite_db) as (client, _):
            assert notes(tmp_path) == []
            assert text(await client.call_tool("note", {"text": "a"})) == "Noted."
    assert notes(tmp_path) == ["a"]


async def test_a_gateway_killed_during_a_call_leaves_it_to_a_person(db, tmp_path):
    file = settings(tmp_path, servers.shaky(tmp_path), policy={"default": "allow"})
    async with started(file, db, "--caller", "assistant") as (client, pid):
        await client.call_tool("pid", {})  # so that the next call is not the first of its thread
        await signalled_during(client, pid, tmp_path, signal.SIGKILL)
    async with Runtime(db=db) as runtime, successor(file, db, hold=0.05) as client:
        pause = await next_pause(runtime)
        assert [reason.kind for reason in pause.reasons] == ["unknown_outcome"]
        assert "unknown" in text(await client.call_tool("note", SLOW))
        await runtime.decide(pause.id, Respond(result="It is there."))
        assert text(await client.call_tool("note", SLOW)) == "It is there."
    assert notes(tmp_path) == ["a"]


async def test_an_idempotent_tool_runs_again_only_on_the_callers_retry(sqlite_db, tmp_path):
    file = settings(tmp_path, servers.shaky(tmp_path), policy={"idempotent": ["note"]})
    async with started(file, sqlite_db, "--caller", "assistant") as (client, pid):
        await signalled_during(client, pid, tmp_path, signal.SIGKILL)
    async with successor(file, sqlite_db) as client:
        assert notes(tmp_path) == ["a"]
        assert text(await client.call_tool("note", SLOW)) == "Noted."
    async with Runtime(db=sqlite_db) as runtime:
        assert [run.status for run in await runtime.runs()] == ["done"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_a_gateway_that_is_asked_to_stop_lets_a_running_call_finish(sqlite_db, tmp_path, stop):
    file = settings(tmp_path, servers.shaky(tmp_path), policy={"default": "allow"})
    async with started(file, sqlite_db) as (client, pid):
        await signalled_during(client, pid, tmp_path, stop)
    async with Runtime(db=sqlite_db) as runtime:
        [run] = await runtime.runs()
        assert [call.result for call in await runtime.calls(run.id)] == ["Noted."]


def test_a_gateway_whose_server_cannot_start_says_why_on_stderr(tmp_path):
    broken = McpServer("broken", command="sh", args=["-c", "echo API_KEY is not set >&2"])
    target = command(settings(tmp_path, broken))
    ended = subprocess.run([target["command"], *target["args"]], input="", capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "API_KEY is not set" in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize(
    ("gateway", "message"),
    [
        ({"hold": "soon"}, 'gateway.hold: "soon" is not a duration'),
        ({"servers": []}, "gateway.servers: name at least one"),
    ],
)
def test_a_bad_setting_is_named(project, gateway, message):
    settings(project.folder, servers.shaky(project.folder), **gateway)
    ended = project("gateway")
    assert (ended.status, ended.out) == (1, "")
    assert message in ended.err


async def test_a_frozen_gateways_call_goes_to_a_person_and_runs_once(db, tmp_path):
    file = settings(tmp_path, servers.shaky(tmp_path), policy={"default": "allow"})
    async with Runtime(db=db) as runtime, started(file, db, "--caller", "assistant") as (client, pid):
        calling = asyncio.create_task(client.call_tool("note", SLOW))
        await eventually(lambda: asyncio.to_thread(notes, tmp_path))
        os.kill(pid, signal.SIGSTOP)
        try:
            async with successor(file, db, hold=0.05) as other:
                assert "unknown" in text(await other.call_tool("note", SLOW))
            assert [each.kind for each in (await next_pause(runtime)).reasons] == ["unknown_outcome"]
        finally:
            os.kill(pid, signal.SIGCONT)
            (tmp_path / "go").touch()
        await calling
    assert notes(tmp_path) == ["a"]


async def test_a_client_of_sayso_serve_learns_where_to_sign_in_and_its_approvals_are_not_queued(tmp_path):
    file = settings(tmp_path, servers.shaky(tmp_path), hold=0.05)
    file.write_text(
        file.read_text() + '[server.oidc]\nissuer = "http://127.0.0.1:9/realm"\naudience = "sayso"\n'
    )
    async with Runtime(db=ledger_of(tmp_path)) as runtime, httpx2.AsyncClient(verify=False) as http:
        token = sayso(tmp_path, "token", "create", "assistant", "--role", "admin", "--role", "caller")[
            "token"
        ]
        with serving(tmp_path) as url:
            challenge = (await http.post(f"{url}/mcp")).headers["WWW-Authenticate"]
            where = f"{url}/.well-known/oauth-protected-resource/mcp"
            assert challenge == f'Bearer resource_metadata="{where}"'
            assert (await http.get(where)).json() == {
                "resource": f"{url}/mcp",
                "authorization_servers": ["http://127.0.0.1:9/realm"],
                "bearer_methods_supported": ["header"],
            }
            async with http_client(f"{url}/mcp", token) as client:
                await client.call_tool("note", {"text": "a"})
            await runtime.decide((await next_pause(runtime)).id, Approve())
            metrics = await http.get(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"})
    assert re.findall(r"^sayso_queue_depth (\d+)", metrics.text, re.MULTILINE) == ["0"]
