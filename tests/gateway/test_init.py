import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
import tomlkit
from mcp import Client, StdioServerParameters

from sayso.config import Config
from sayso.policy import Candidate
from tests.gateway.conftest import sayso
from tests.tools import servers

SHAKY = {"command": sys.executable, "args": [str(servers.SHAKY)]}
"""It has the tools `note`, which it calls read-only, and `pid`."""


def verdict(tool):
    server, name = tool.split(":")
    policy = Config(Path("sayso.toml")).gateway.policies.of(Candidate(name, {}, server=server))
    return policy.check(tool, {}).then


def save(files):
    """Write each file as its name says, and return the first one's name."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text((tomlkit.dumps if name.endswith(".toml") else json.dumps)(content))
    return next(iter(files))


def server_table(name):
    return tomllib.loads(Path("sayso.toml").read_text())["mcp"][name]


@pytest.fixture
def here(project, monkeypatch):
    """Runs a command in this process, in a folder with no settings yet."""
    project.file.unlink()
    monkeypatch.setenv("HOME", str(project.folder / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME"):
        monkeypatch.delenv(name, raising=False)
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
        ('{"mcpServers": {}, // none yet\n}', "names no servers"),
        ('{\n"mcpServers": {"a" 1}}', "is not valid JSON: Expecting ':' delimiter at line 2"),
        ('{"mcpServers": {"a": {"command": "C:\\dir"}}}', "is not valid JSON: Invalid \\escape"),
        pytest.param("[" * 100_000, "is nested too deeply", id="deep"),
        ("[]", "names no servers"),
        ('{"mcpServers":\u00a0{}}', "at the character '\\xa0'"),
        ('{"mcpServers": {"a": {"command": "a", "timeout": Infinity}}}', "timeout should be a finite number"),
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


def json_with(**settings):
    return {"mcpServers": {"my.notes": SHAKY | settings}}


def toml_with(**settings):
    return {"mcp_servers": {"my.notes": SHAKY | settings}}


NOTES = json_with()
GEMINI = ".gemini/settings.json"


@pytest.mark.parametrize(
    ("files", "note", "pid"),
    [
        ({"home/.copilot/mcp-config.json": json_with(tools=["pid"])}, "deny", "ask"),
        ({"home/.copilot/mcp-config.json": json_with(tools=["*"])}, "allow", "ask"),
        ({"home/.copilot/mcp-config.json": json_with(tools=[])}, "deny", "deny"),
        (
            {".codex/config.toml": toml_with(enabled_tools=["note", "pid"], disabled_tools=["note"])},
            "deny",
            "ask",
        ),
        ({".codex/config.toml": toml_with(tools={"note": {"approval_mode": "prompt"}})}, "ask", "ask"),
        ({".codex/config.toml": toml_with(default_tools_approval_mode="Promt")}, "ask", "ask"),
        ({".codex/config.toml": toml_with(default_tools_approval_mode="Auto ")}, "allow", "ask"),
        (
            {"home/.codex/config.toml": toml_with(), ".codex/config.toml": toml_with(enabled_tools=["note"])},
            "allow",
            "deny",
        ),
        ({GEMINI: json_with(includeTools=["note(text)"])}, "allow", "deny"),
        ({GEMINI: NOTES, f"home/{GEMINI}": {"tools": {"exclude": ["mcp_my.notes_pid"]}}}, "allow", "deny"),
        (
            {
                GEMINI: NOTES,
                "home/.gemini/policies/a.toml": {"rule": [{"mcpName": "my.notes", "decision": "DENY"}]},
            },
            "deny",
            "deny",
        ),
        (
            {".mcp.json": NOTES, ".claude/settings.json": {"permissions": {"deny": ["mcp__my_notes"]}}},
            "deny",
            "deny",
        ),
        (
            {
                ".mcp.json": NOTES,
                "home/.claude/settings.json": {
                    "permissions": {"ask": ["mcp__my_notes__note"], "deny": ["mcp__*__pid"]}
                },
            },
            "ask",
            "deny",
        ),
        (
            {".cursor/mcp.json": NOTES, ".cursor/cli.json": {"permissions": {"deny": ["Mcp(*:no*)"]}}},
            "deny",
            "ask",
        ),
    ],
)
def test_a_tool_that_a_client_restricts_stays_restricted(here, files, note, pid):
    assert here("init", "--from", save(files))["servers"] == {"my-notes": {"note": note, "pid": pid}}
    assert [verdict(f"my-notes:{name}") for name in ("note", "pid")] == [note, pid]


def test_a_denied_tool_stays_denied_even_if_only_some_clients_are_offered_it(here):
    entry = {
        "command": "node",
        "args": servers.everything().args,
        "excludeTools": ["trigger-sampling-request"],
    }
    here("init", "--from", save({".gemini/settings.json": {"mcpServers": {"all": entry}}}))
    assert verdict("all:trigger-sampling-request") == "deny"


def test_an_allowlist_also_keeps_out_a_tool_that_its_server_gets_later(here):
    here("init", "--from", save({"mcp.json": {"mcpServers": {"a": SHAKY, "b": SHAKY | {"tools": ["pid"]}}}}))
    assert [verdict(name) for name in ("a:new", "b:b_new", "b:b_pid")] == ["ask", "deny", "ask"]
    assert "error" not in here("check")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({".codex/config.toml": toml_with(enabled=False)}, "It is disabled."),
        (
            {"home/.codex/config.toml": toml_with(), ".codex/config.toml": toml_with(enabled=False)},
            "It is disabled.",
        ),
        (
            {".codex/config.toml": toml_with(enabled_tools="note")},
            "Its enabled_tools should be a valid list.",
        ),
        ({GEMINI: NOTES | {"mcp": {"allowed": ["other"]}}}, "switched off"),
        ({GEMINI: NOTES, f"home/{GEMINI}": {"mcp": {"excluded": ["my.notes"]}}}, "switched off"),
        (
            {GEMINI: NOTES, "home/.gemini/mcp-server-enablement.json": {"my.notes": {"enabled": False}}},
            "switched off",
        ),
        (
            {".mcp.json": NOTES, ".claude/settings.local.json": {"disabledMcpjsonServers": ["my.notes"]}},
            "switched off",
        ),
        ({".mcp.json": NOTES, ".claude/settings.json": {"allowedMcpServers": []}}, "switched off"),
        (
            {".mcp.json": NOTES, ".claude/settings.json": {"permissions": {"deny": "mcp__x"}}},
            "permissions.deny should",
        ),
        (
            {"home/.claude.json": NOTES | {"projects": {"/a": {"disabledMcpServers": ["my.notes"]}}}},
            "switched off",
        ),
        (
            {
                "home/.copilot/mcp-config.json": NOTES,
                "home/.copilot/settings.json": {"disabledMcpServers": ["my.notes"]},
            },
            "switched off",
        ),
        ({".vscode/mcp.json": json_with(sandboxEnabled=True)}, "in a sandbox"),
        ({".vscode/mcp.json": json_with(env={"KEY": "${input:key}"})}, 'can fill in "${input:key}"'),
        ({"home/.cursor/mcp.json": json_with(cwd="${workspaceFolder}")}, 'can fill in "${workspaceFolder}"'),
        ({GEMINI: json_with(env={"KEY": "$NOT_SET"})}, "NOT_SET is not set"),
    ],
)
def test_a_server_that_the_client_would_not_start_so_is_left_out(here, files, reason):
    assert reason in here("init", "--from", save(files))["error"]["message"]
    assert not Path("sayso.toml").exists()


@pytest.mark.parametrize(
    ("source", "settings", "cwd"),
    [
        ("app/.vscode/mcp.json", json_with(), "app"),
        ("app/.cursor/mcp.json", json_with(cwd="${workspaceFolder}${/}data"), "app/data"),
        ("app/.gemini/settings.json", json_with(cwd="data"), "app/data"),
        ("app/.codex/config.toml", toml_with(), "app"),
        ("app/.mcp.json", json_with(), "app"),
        ("home/.cursor/mcp.json", json_with(cwd="${userHome}"), "home"),
        ("home/.gemini/settings.json", json_with(), "."),
    ],
)
def test_a_server_starts_in_the_folder_where_its_client_started_it(tmp_path, here, source, settings, cwd):
    for folder in ("app/data", "settings"):
        Path(folder).mkdir(parents=True)
    here("init", "--from", save({source: settings}), "--config", "settings/sayso.toml")
    assert Config(Path("settings/sayso.toml")).servers[0].cwd == tmp_path / cwd


def test_geminis_variables_and_timeout_are_kept(here, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    entry = json_with(env={"KEY": "Bearer $TOKEN", "PRICE": "$5"}, timeout=900_000)
    told = here("init", "--from", save({GEMINI: entry}))
    assert server_table("my-notes") == SHAKY | {
        "env": {"KEY": "Bearer ${TOKEN}", "PRICE": "$5"},
        "timeout": 900,
    }
    gateway = told["client"]["mcpServers"]["sayso"]
    assert (gateway["env"]["TOKEN"], gateway["timeout"]) == ("$TOKEN", 960_000)


def test_codex_passes_variables_by_name_and_gets_its_entry_as_toml(project, here, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    entry = toml_with(env_vars=["TOKEN", {"name": "UNSET"}], env={"PS1": "${HOME}"}, tool_timeout_sec=90)
    printed = project("init", "--from", save({".codex/config.toml": entry})).out
    [server] = Config(Path("sayso.toml")).servers
    assert (server.env, server.timeout) == ({"TOKEN": "secret", "UNSET": "", "PS1": "${HOME}"}, 90)
    gateway = tomllib.loads(printed[printed.index("[mcp_servers") :])["mcp_servers"]["sayso"]
    assert (gateway["env_vars"], gateway["tool_timeout_sec"]) == (["TOKEN", "UNSET"], 150)
    assert "secret" not in printed + Path("sayso.toml").read_text()


def test_claude_codes_servers_for_one_project_stay_in_that_project(tmp_path, here):
    projects = {str(tmp_path): {"mcpServers": {"local": SHAKY}}, "/other": {"mcpServers": {"theirs": SHAKY}}}
    history = ["cut off in an emoji \ud83d"]
    told = here(
        "init", "--from", save({"home/.claude.json": NOTES | {"projects": projects, "history": history}})
    )
    assert list(told["servers"]) == ["my-notes", "local"]
    assert "/other" in told["left_out"]["theirs"]
    assert list(told["client"]["projects"][str(tmp_path)]["mcpServers"]) == ["sayso"]


def test_comments_and_trailing_commas_are_read_and_strings_are_left_alone(here):
    entry = json.dumps(SHAKY | {"env": {"A": "file:///a /* b */ ,}"}})
    Path("mcp.json").write_text(f'// ours\n{{"servers": {{"a": /* "b": */ {entry}, // last\n}},}} // end')
    here("init", "--from", "mcp.json")
    assert server_table("a")["env"] == {"A": "file:///a /* b */ ,}"}


def test_it_says_how_to_reach_the_runs_in_the_ledger_that_was_used_before(project, here):
    [pause] = here("run", "calculator", "2*3", "--interrupt")["pauses"]
    command = project("init").out.partition("the other one: sayso ")[2].splitlines()[0]
    assert here("inbox")["items"] == []
    assert [each["id"] for each in here(*command.split())["items"]] == [pause["id"]]
    assert "ledger" not in here("init", "--config", "other.toml", "--db", "shared.db")
