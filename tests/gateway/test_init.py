import json
import re
import sys
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from tests.gateway.conftest import sayso
from tests.tools import servers


@pytest.fixture
def here(project):
    """Runs a command in this process, in a folder with no settings yet."""
    project.file.unlink()
    return lambda *args: project(*args, "--json").json


def test_the_starter_runs_with_no_key_and_is_never_overwritten(tmp_path, here):
    here("init")
    [pause] = here("run", "calculator", "84/2+0.5*2")["pauses"]
    assert here("approve", pause["id"])["output"] == "The answer is 43"
    (tmp_path / "sayso.toml").write_text("# mine")
    assert here("init")["error"]["code"] == "exists"
    assert (tmp_path / "sayso.toml").read_text() == "# mine"


async def test_a_clients_servers_become_a_gateway_that_the_printed_snippet_starts(
    tmp_path, folder, monkeypatch
):
    monkeypatch.setenv("NOTES", str(folder))
    script = servers.script("server-filesystem")
    listed = {
        "My Files": {"command": "node", "args": [script, "notes"], "env": {"DEPTH": 3}},
        "backup": {"type": "stdio", "command": "node", "args": [script, "${env:NOTES}"]},
        "broken": {"command": "sh", "args": ["-c", "echo no key >&2"]},
        "off": {"command": "node", "disabled": True},
        "sayso": {"command": "/bin/sayso", "args": ["gateway"]},
    }
    source = tmp_path / "client.json"
    source.write_text(json.dumps({"mcpServers": listed}, indent=1), encoding="utf-8-sig", newline="\r\n")
    (home := tmp_path / "home").mkdir()

    told = sayso(home, "init", "--from", str(source))
    assert list(told["left_out"]) == ["broken", "off", "sayso"]
    assert "no key" in told["left_out"]["broken"]
    policy = tomllib.loads((home / "sayso.toml").read_text())["gateway"]["policy"]
    assert {"My-Files:read_text_file", "backup:backup_read_text_file"} <= set(policy["allow"])
    assert {"My-Files:write_file", "backup:backup_move_file"} <= set(policy["ask"])
    assert (home / "sayso.toml").stat().st_mode & 0o077 == 0

    entry = told["client"]["mcpServers"]["sayso"]
    assert entry["env"]["NOTES"] == "${env:NOTES}"
    (folder / "a.txt").write_text("hello")
    async with Client(StdioServerParameters(**entry | {"env": {"NOTES": str(folder)}, "cwd": "/"})) as client:
        for name in ("read_text_file", "backup_read_text_file"):
            assert (await client.call_tool(name, {"path": str(folder / "a.txt")})).content[0].text == "hello"


def test_what_a_client_hides_is_denied_and_the_snippet_is_in_that_clients_words(tmp_path, here):
    shaky = {"command": sys.executable, "args": [str(servers.SHAKY)]}
    listed = {
        "a": shaky | {"disabledTools": ["note"], "env": {"LEVEL": "${LEVEL:-low}"}},
        "b": shaky | {"includeTools": ["note"]},
        "with keys": shaky | {"envFile": ".env"},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"servers": listed}))
    told = here("init", "--from", "mcp.json")
    written = tomllib.loads((tmp_path / "sayso.toml").read_text())
    assert written["gateway"]["policy"] == {
        "default": "ask",
        "allow": ["b:b_note"],
        "ask": ["a:pid"],
        "deny": ["a:note", "b:b_pid"],
    }
    assert re.fullmatch(f"{tmp_path.name}-[0-9a-f]{{6}}", written["origin"])
    assert "envFile" in told["left_out"]["with keys"]
    assert told["client"]["servers"]["sayso"]["env"]["LEVEL"] == "${LEVEL:-low}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"mcpServers": {}, // none yet\n}', "no comments or trailing commas"),
        ("[]", "names no servers"),
        (
            '{"servers": {"a": {"command": "no-such-program"}, "b": 1, "c": {"args": 1}}}',
            "none of its servers",
        ),
    ],
)
def test_a_file_that_cannot_be_used_writes_nothing(tmp_path, here, content, message):
    (tmp_path / "client.json").write_text(content)
    assert message in here("init", "--from", "client.json")["error"]["message"]
    assert not (tmp_path / "sayso.toml").exists()
