"""`sayso hook install` and `uninstall`, and what `sayso check` says of a hook."""

import json
import tomllib
from pathlib import Path

import jsonc
import pytest

from tests.cli.project import SETTINGS, project
from tests.hooks.real_clients import CLIENTS
from tests.hooks.workplace import FILES

__all__ = ["project"]

THEIRS = '{"matcher": "Edit", "hooks": [{"type": "command", "command": "prettier"}]}'
AS_PEOPLE_SAVE_THEM = {
    "empty": "{}\n",
    "one line": '{"model": "x", "n": -1.5e+3}',
    "comments": '// mine\n{\n  "url": "http://a/*b*/", // why\n  /* "hooks": {} */\n  "b": [1, 2] // last\n}\n// end',
    "only a comment": "{\n  // nothing yet\n}\n",
    "windows": '\ufeff{\r\n\t"name": "Zoë \\" }"\r\n}\r\n',
    "trailing commas": '{\n    "a": [1,],\n}\n',
    "own hooks": f'{{\n  "hooks": {{\n    "BeforeTool": [\n      {THEIRS} // format,\n    ]\n  }},\n  "z": null\n}}\n',
    "own hooks on a line": f'{{"hooks": {{"BeforeTool": [{THEIRS}]}}}}',
    "a comment for a hook": '{\n  "hooks": {\n    "AfterTool": [\n      // none yet\n    ]\n  }\n}\n',
}


@pytest.fixture(autouse=True)
def _home(project, monkeypatch):
    project.home = project.folder / "home"
    project.home.mkdir()
    project.file.unlink()
    monkeypatch.setenv("HOME", str(project.home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "GEMINI_CLI_TRUST_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"):
        monkeypatch.delenv(name, raising=False)


def install(project, client, *options):
    return project("hook", "install", client, "--agent", "coder", *options)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(path)


def status(project, client):
    [found] = [each for each in project("check", "--json").json["hooks"] if each["client"] == client]
    return found


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_THEM.values(), ids=AS_PEOPLE_SAVE_THEM)
def test_the_rest_of_a_settings_file_stays_as_it_was(project, text):
    file = write(FILES["gemini"], text)
    assert install(project, "gemini", "--json").json["changed"]
    once, policy = file.read_bytes(), project.file.read_bytes()
    rest = iter(once.decode())
    assert all(character in rest for character in text), "install only adds"
    assert ("\n" not in once.decode().replace("\r\n", "")) == ("\r\n" in text)
    assert (
        jsonc.loads(once.decode("utf-8-sig"))["hooks"]["BeforeTool"][-1]["hooks"][0]["timeout"] == 3_610_000
    )

    assert not install(project, "gemini", "--json").json["changed"]
    assert (file.read_bytes(), project.file.read_bytes()) == (once, policy)
    assert [project("hook", "uninstall", "gemini", "--json").json["changed"] for _ in range(2)] == [
        True,
        False,
    ]
    assert file.read_bytes().decode() == text


def test_new_options_replace_the_hook_where_it_stands(project):
    install(project, "codex")
    file = Path(FILES["codex"])
    settings = json.loads(file.read_text())
    settings["hooks"]["PreToolUse"].append(json.loads(THEIRS))
    settings["hooks"]["PostToolUse"][0]["hooks"].append({"type": "command", "command": "say done"})
    file.write_text(json.dumps(settings))
    install(project, "codex", "--wait", "2m")
    ours, theirs = json.loads(file.read_text())["hooks"]["PreToolUse"]
    assert (ours["hooks"][0]["timeout"], theirs) == (130, json.loads(THEIRS))
    assert project("hook", "uninstall", "codex", "--agent", "another").status == 1
    project("hook", "uninstall", "codex", "--agent", "coder")
    assert json.loads(file.read_text())["hooks"] == {
        "PreToolUse": [theirs],
        "PostToolUse": [{"hooks": [{"type": "command", "command": "say done"}]}],
    }


@pytest.mark.parametrize(
    ("client", "variable", "moved"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_with_user_the_hook_goes_into_the_users_own_settings(project, monkeypatch, client, variable, moved):
    assert install(project, client, "--user", "--json").json["file"] == str(project.home / FILES[client])
    assert "asked about twice" in install(project, client).out
    assert "is installed" in project("hook", "uninstall", client, "--user").out
    assert json.loads((project.home / FILES[client]).read_text()) == {}
    monkeypatch.setenv(variable, str(project.folder / "moved"))
    assert install(project, client, "--user", "--json").json["file"] == str(project.folder / "moved" / moved)


def test_a_linked_file_stays_a_link_and_stays_private(project):
    real = write("dotfiles/claude.json", "{}")
    real.chmod(0o600)
    Path(".claude").mkdir()
    Path(FILES["claude-code"]).symlink_to(real.resolve())
    install(project, "claude-code")
    assert ("sayso.hooks" in real.read_text(), real.stat().st_mode & 0o777) == (True, 0o600)


def test_the_starter_is_added_to_an_existing_sayso_toml(project):
    before = SETTINGS.strip().replace("\n", "\r\n").encode()
    project.file.write_bytes(before)
    assert "Added the agent coder" in install(project, "claude-code").out
    assert project.file.read_bytes().startswith(before + b"\r\n")
    assert tomllib.loads(project.file.read_text())["agents"]["coder"]["external"]


@pytest.mark.parametrize(
    ("files", "words", "cause"),
    [
        ({".claude/settings.json": '{"a": '}, [], "is not valid JSON"),
        ({".claude/settings.json": "{\u201ca\u201d: 1}"}, [], "at the character '\\u201c'"),
        ({".claude/settings.json": "[]"}, [], "should hold a JSON object"),
        ({".claude/settings.json": '{"hooks": {"PreToolUse": {}}}'}, [], "a list for each event"),
        ({".claude/settings.json": "{}".encode("utf-16")}, [], "is not UTF-8"),
        ({"sayso.toml": "[agents"}, [], "is not valid TOML"),
        ({"sayso.toml": "agents = {}"}, [], "written inline"),
        ({"sayso.toml": SETTINGS.replace("support", "coder")}, [], "Choose another name"),
        ({}, ["--wait", "soon"], "is not a duration"),
        ({}, ["--wait", "30d"], "at most 7d"),
    ],
)
def test_nothing_is_written_when_the_hook_cannot_be_installed(project, files, words, cause):
    for name, text in files.items():
        write(name, text)

    def contents():
        return {each: each.read_bytes() for each in project.folder.rglob("*.[jt][so][om][nl]")}

    before, result = contents(), install(project, "claude-code", *words)
    assert (result.status, cause in result.err, contents()) == (1, True, before)


def test_an_unknown_client_gets_the_nearest_name(project):
    assert 'Did you mean "claude-code"' in install(project, "claude").err


@pytest.mark.parametrize(("client", "need"), [("codex", "type /hooks"), ("gemini", "have not trusted")])
def test_install_says_what_the_client_has_to_trust(project, client, need):
    said = install(project, client).out
    assert "NOT in force" in said and need in said
    CLIENTS[client].trust(project)
    assert "is installed and in force" in project("check").out
    assert "Claude Code: no hook is installed." in project("check").out


@pytest.mark.parametrize(
    ("client", "file", "old", "new", "cause"),
    [
        ("claude-code", ".claude/settings.local.json", "", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude-code", "home/.claude/settings.json", "", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude-code", FILES["claude-code"], "{", "{ // mine", "comments"),
        (
            "claude-code",
            FILES["claude-code"],
            '"PreToolUse": [\n      {',
            '"PreToolUse": [{"matcher": "Bash",',
            "unchecked",
        ),
        ("claude-code", FILES["claude-code"], '"onFailure"', '"async": true, "onFailure"', "unchecked"),
        ("claude-code", FILES["claude-code"], " -E -P ", "-gone -E -P ", "There is no"),
        ("claude-code", FILES["claude-code"], "--agent=", "--agnet=", "has been changed"),
        ("claude-code", "sayso.toml", "agents.coder", "agents.other", 'no agent named "coder"'),
        ("codex", FILES["codex"], '"timeout": 3610', '"timeout": 3611', "until you trust it"),
        ("codex", FILES["codex"], "{", '{"$schema": "",', '"$schema"'),
        ("codex", FILES["codex"], "{", "\ufeff{", "byte order mark"),
        ("codex", "home/.codex/config.toml", "trusted_hash", "enabled = false\ntrusted_hash", "switched off"),
        ("codex", "home/.codex/config.toml", '"trusted"', '"untrusted"', "trust the folder"),
        ("codex", ".codex/config.toml", "", "[features]\nhooks = false", "features.hooks"),
        ("gemini", FILES["gemini"], "{", '{"hooksConfig": {"enabled": false},', "hooksConfig.enabled"),
        ("gemini", "home/.gemini/settings.json", "{", '{"hooksConfig": {"disabled": ["sayso"]},', "disabled"),
        ("gemini", "home/.gemini/trustedFolders.json", "TRUST_FOLDER", "DO_NOT_TRUST", "have not trusted"),
    ],
)
def test_check_says_why_a_hook_is_not_in_force(project, client, file, old, new, cause):
    install(project, client)
    CLIENTS[client].trust(project)
    assert status(project, client)["in_force"]
    write(file, Path(file).read_text().replace(old, new, 1 if old == "{" else -1) if old else new)
    found = status(project, client)
    assert (found["installed"], found["in_force"]) == (True, False)
    assert cause in " ".join(found["problems"])


def test_check_says_that_the_clients_shell_prints_as_it_starts(project, monkeypatch):
    install(project, "gemini")
    CLIENTS["gemini"].trust(project)
    monkeypatch.setenv("BASH_ENV", str(write("greeting", "echo Good morning").resolve()))
    [problem] = status(project, "gemini")["problems"]
    assert "`bash -c :` prints text" in problem
