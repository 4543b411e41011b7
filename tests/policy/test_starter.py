"""The starter policy, on calls as Claude Code, Codex and Gemini CLI send them."""

import tomllib

import pytest

from sayso import Policy
from sayso.hooks.starter import starter
from sayso.ledger import Ledger
from sayso.ledger.database import connect
from sayso.notify.address import save_token
from sayso.policy.explain import explain, tools_named_in

SETTINGS = tomllib.loads(starter("my coder"))["agents"]["my coder"]["policy"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in ("app/src/main.py", "app/README.md", "app/sayso.toml", ".ssh/id_rsa"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    (home / "app/src/keys").symlink_to(home / ".ssh")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    return home


@pytest.fixture
def policy(home):
    return Policy(**SETTINGS, folder=home / "app")


def verdicts(policy, lines):
    return {
        line: {policy.check(tool, {"command": line}).then for tool in ("Bash", "run_shell_command")}
        for line in lines
    }


def test_commands_that_read_the_project_run_unasked(policy, home):
    lines = [
        *('grep -rn "/api/" src', "rg -n -C 3 '//' src", "cd src && ls | head && cd .. && cat README.md"),
        *("sed -n '1,5p;9,$p' README.md", "tree -L 2 --noreport", "du -sh *", "git remote -v"),
        *("[ -f README.md ] && printf '%s\\n' found", "git ls-tree -r HEAD --name-only"),
        *("ls -la", "pwd && ls src", f"cd {home}/app && git status --short", "cd src && cat main.py"),
        *("cat README.md sayso.toml 2>/dev/null || echo missing", "head -n 50 src/main.py | tail -20"),
        *("wc -l src/*.py", "sed -n '1,200p' src/main.py", "nl -ba src/main.py | sed -n 10,40p"),
        *(
            'grep -rn "def main\\|class " --include="*.py" .',
            "grep -E '^(a|b)$' README.md | sort -u | uniq -c",
        ),
        *("rg -n 'TODO|FIXME' -g '!tests' src", "rg --files | head -100", "rg --pretty -S a"),
        *(
            "find . -type f -name '*.py' -not -path './.git/*' | sort",
            "find . \\( -name a -o -name b \\) -print",
        ),
        *(
            "git log --oneline -10",
            "git diff HEAD~1 -- src/",
            "git show HEAD:src/main.py",
            "git diff main...HEAD --stat",
        ),
        *(
            "git --no-pager log --format='%h %s'",
            "git branch --show-current",
            "git grep -n main",
            "which python",
        ),
    ]
    assert verdicts(policy, lines) == {line: {"allow"} for line in lines}


def test_commands_that_write_run_or_leave_the_project_ask(policy):
    lines = [
        *(
            "grep 1 /secret",
            "grep /secret -e.",
            "grep -f /secret",
            "rg --files /",
            "grep --exclude-from /a b",
        ),
        *(
            "cd src; cat ../a",
            "cd src && ls; cat ../a",
            "ls || cd src && cat ../a",
            "ls | cd src && cat ../a",
        ),
        *(
            "(cd src) && cat ../a",
            "! cd src && cat ../a",
            "cd src && ls || cat ../a",
            "cd src && ls & cat ../a",
        ),
        *("rg -r -A 3 /secret", "tree -o a", "tree -al", "du -L", "printf %n PATH; ls", "git remote add a b"),
        *(
            "npm test",
            "git commit -m a",
            "git log && make install",
            "echo a > b",
            "git branch -D a",
            "git branch a",
        ),
        *(
            "find . -exec cat README.md \\;",
            "find . -delete",
            "find . -fprintf a b",
            "find -L .",
            "find / -name a",
        ),
        *(
            "sed -i s/a/b/ README.md",
            "sed -n 1p -i README.md",
            "sed -n '1w a\np'",
            "sed -n '1e id;p'",
            "sed -n 1p a -e 'w b'",
        ),
        *(
            "git -c core.pager=id log",
            "git -C .. log",
            "git diff --output=a",
            "git log --outp a",
            "git diff --ext-diff",
        ),
        *(
            "git grep -Oid a",
            "git grep --open=id a",
            "git diff --no-index README.md ~/.ssh/id_rsa",
            "GIT_PAGER=id git log",
        ),
        *(
            "rg --pre id a",
            "rg --pre=id a",
            "rg -nL a",
            "rg -z a",
            "rg --hostname-bin=id a",
            "grep -R a .",
            "grep -nR a",
        ),
        *(
            "sort -o a b",
            "sort -uoa b",
            "sort --out=a b",
            "sort --compress-program=id",
            "uniq a b",
            "uniq -c a b",
        ),
        *(
            "cat ~/.ssh/id_rsa",
            "cat ../.ssh/id_rsa",
            "cat src/keys/id_rsa",
            "cat src/*/id_rsa",
            "cat ~/.s*/*",
            "cat .*/.ssh/*",
        ),
        *(
            "grep -r x ~",
            "grep -f/etc/passwd a",
            "grep --file=../a b",
            "cat < /etc/passwd",
            "(cat) < /etc/passwd",
        ),
        *(
            "cd .. && ls",
            "cd; ls",
            "cd - && ls",
            "cd src/keys; cat id_rsa",
            "cd src && cat keys/id_rsa",
            "cd src && cat ../../a",
        ),
        *(
            "cat $HOME/a",
            "echo $SAYSO_TOKEN",
            "echo ~/.ssh/*",
            "echo /etc/passwd | wc --files0-from=-",
            "ls | xargs cat",
        ),
    ]
    assert verdicts(policy, lines) == {line: {"ask"} for line in lines}


def test_a_command_is_judged_in_the_folder_that_it_runs_in(policy, home):
    assert policy.check("Bash", {"command": "cat ../README.md"}, cwd=home / "app/src").then == "allow"
    assert policy.check("Bash", {"command": "ls"}, cwd=home).then == "ask"
    assert policy.check("Bash", {"command": "grep -r app/src"}, cwd=home).then == "ask"
    assert policy.check("run_shell_command", {"command": "ls", "dir_path": "src"}).then == "allow"
    assert policy.check("run_shell_command", {"command": "ls", "dir_path": ".."}).then == "ask"


@pytest.mark.parametrize(
    ("then", "tool", "args"),
    [
        ("allow", "Read", {"file_path": "~/app/src/main.py", "limit": 20}),
        ("allow", "Glob", {"pattern": "**/*.{ts,tsx}"}),
        ("allow", "Grep", {"pattern": "/api/", "glob": "*.py"}),
        ("allow", "TodoWrite", {"todos": []}),
        ("allow", "update_plan", {"plan": []}),
        ("allow", "view_image", {"path": "logo.png"}),
        ("allow", "read_file", {"file_path": "README.md"}),
        ("allow", "list_directory", {"dir_path": "."}),
        ("allow", "grep_search", {"pattern": "a", "dir_path": "src"}),
        ("allow", "read_many_files", {"include": ["src/**/*.py", "README.md"]}),
        ("ask", "Read", {"file_path": "src/keys/id_rsa"}),
        ("ask", "Grep", {"pattern": "a", "path": "~"}),
        ("ask", "Glob", {"pattern": "/etc/*"}),
        ("ask", "Glob", {"pattern": "*", "path": ".."}),
        ("ask", "glob", {"pattern": "{..,src}/*"}),
        ("ask", "glob", {"pattern": "**/../../*"}),
        ("ask", "read_many_files", {"include": ["README.md", "src/*/id_rsa"]}),
        ("ask", "Write", {"file_path": "src/a.py", "content": ""}),
        ("ask", "replace", {"file_path": "README.md", "old_string": "a", "new_string": "b"}),
        ("ask", "apply_patch", {"command": "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"}),
        ("ask", "WebFetch", {"url": "https://example.com"}),
    ],
)
def test_file_tools_read_the_project_unasked_and_the_rest_asks(policy, then, tool, args):
    assert policy.check(tool, args).then == then


@pytest.mark.parametrize("data", [None, "elsewhere"])
def test_the_owners_token_is_denied_to_file_tools_and_commands(policy, home, monkeypatch, data):
    if data:
        monkeypatch.setenv("XDG_DATA_HOME", str(home / data))
    save_token(Ledger(connect(home / "ledger.db")), "secret")
    (token,) = home.rglob("*.token")
    (home / "app/innocent").symlink_to(token)
    short = f"~/{token.relative_to(home)}"
    for tool, args in [
        ("Read", {"file_path": str(token)}),
        ("read_file", {"file_path": "innocent"}),
        ("Grep", {"pattern": ".", "path": str(token.parent)}),
        ("read_many_files", {"include": [f"{token.parent.parent}/*/*.token"]}),
    ]:
        assert policy.check(tool, args).then == "deny", args
    lines = [
        *(f"T={short}; cat $T", f"T=({short})", f"for t in {token.parent}/*; do cat $t; done"),
        f"cat {token.parent.parent}/{{a,console{{b,s}}}}/*",
        *([] if data else ["grep -r . ~/.local/share/sayso", "cp -r ~/.local/share/sayso a"]),
        *(f"cat {short}", f'base64 < "$HOME{short[1:]}"', f"sh -c 'cp {token} a'", "echo $(cat innocent)"),
        *(f"cat {token.parent.parent}/c*/*", f"cd {token.parent.parent} && cat consoles/{token.name}"),
    ]
    assert verdicts(policy, lines) == {line: {"deny"} for line in lines}


def test_a_project_that_is_the_home_folder_is_not_searched_unasked(home):
    policy = Policy(**SETTINGS, folder=home)
    for line in ("grep -r a", "grep -r a .local", "cd .local/share && grep -r a"):
        assert policy.check("Bash", {"command": line}).then == "ask"
    assert policy.check("Grep", {"pattern": "a"}).then == "ask"
    assert policy.check("Read", {"file_path": "app/README.md"}).then == "allow"


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Write", {"file_path": "sayso.toml"}),
        ("Edit", {"file_path": ".claude/settings.local.json"}),
        ("replace", {"file_path": ".gemini/settings.json"}),
        ("write_file", {"file_path": "~/.gemini/trustedFolders.json"}),
        ("apply_patch", {"command": "*** Begin Patch\n*** Delete File: ~/.codex/hooks.json\n*** End Patch"}),
        (
            "Bash",
            {"command": "apply_patch <<'E'\n*** Begin Patch\n*** Delete File: sayso.toml\n*** End Patch\nE"},
        ),
        ("Bash", {"command": "cat a > sayso.toml"}),
        ("Bash", {"command": "rm -rf .claude"}),
        ("Bash", {"command": "sqlite3 .sayso/ledger.db 'delete from pauses'"}),
        ("Bash", {"command": "sayso approve 1"}),
        ("Bash", {"command": "env .venv/bin/sayso --db a token create me"}),
        ("Monitor", {"command": "uv run sayso approve 1"}),
        ("run_shell_command", {"command": "python3 -m sayso approve 1"}),
    ],
)
def test_the_agent_asks_before_it_touches_its_own_oversight_whatever_else_is_allowed(home, tool, args):
    policy = Policy(**SETTINGS | {"default": "allow"}, folder=home / "app")
    assert policy.check(tool, args).then == "ask"
    assert policy.check("Write", {"file_path": "src/a.py"}).then == "allow"
    assert policy.check("Bash", {"command": "cat sayso.toml; echo $PATH; python a.py"}).then == "allow"


def test_the_policy_can_be_explained_without_knowing_the_clients_tools(policy):
    tools = {tool.name: explain(tool, [policy]) for tool in tools_named_in(policy)}
    assert [tools[name].then for name in ("TodoWrite", "Bash", "*")] == ["allow", "ask", "ask"]
    assert any("git log *" in rule.commands for rule in tools["Bash"].rules)
