"""A rule's `paths`, on a real folder with real links."""

import pytest

from sayso import Policy, Rule, limits


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project, which is the working folder, beside a home folder."""
    root, home = tmp_path / "my [app]", tmp_path / "home"
    for file in (root / "src/deep/a.py", root / "src/b.py", root / ".env", home / ".ssh/key"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (root / "src/out").symlink_to(home / ".ssh")
    (root / "src/dangling").symlink_to(home / "new")
    (root / "src/settings").symlink_to("../.env")
    (root / "shortcut").symlink_to("src/deep")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(root)
    return root


def allowing(*paths, **rule):
    return Policy(default="ask", rules=[Rule(paths=list(paths), then="allow", **rule)])


def denying(*paths, **rule):
    return Policy(rules=[Rule(paths=list(paths), then="deny", **rule)])


def test_an_allow_goes_by_where_a_path_leads(root):
    policy = allowing("src/**", "*.md")
    for path in (
        "src/b.py",
        "./src//new/c.py",
        f"{root}/src/.hidden",
        "a/../src/b.py",
        "shortcut/a.py",
        "A.md",
    ):
        assert policy.check("Write", {"file_path": path}).then == "allow", path
    for path in (
        *("src/../.env", "srcs/a", "SRC/a", "docs/a.md", "../a.md", "/src/a", "~/a.md", "", "src/a\0"),
        *(
            "src/out/key",
            "src/out/../a",
            "src/dangling",
            "src/settings",
            "shortcut/../b.py",
            "src/%2e%2e/.env",
        ),
        *("src/" + "a/" * limits.PATH_SIZE, 7),
    ):
        assert policy.check("Write", {"file_path": path}).then == "ask", path
    assert "it leads to" in policy.check("Write", {"file_path": "src/out/key"}).reasons[0].message


def test_a_deny_goes_by_any_reading_of_a_path(root):
    policy = denying("**/.env*", "~/.ssh/", "!.env.example")
    for path in (
        ".env",
        ".ENV",
        " .env ",
        "@.env",
        f"file://{root}/.env",
        "src/settings",
        "src/out/key",
        "~/.ssh",
    ):
        assert policy.check("Read", {"file_path": path}).then == "deny", path
    assert policy.check("Read", {"file_path": ".env.example"}).then == "allow"
    assert policy.check("read_multiple_files", {"paths": ["src/b.py", ".env"]}).then == "deny"
    assert policy.check("move_file", {"source": "src/b.py", "destination": ".env"}).then == "deny"
    for line in (
        "cat .env",
        "cat < .e*",
        "cd src && cat ../.env",
        "ls > $HOME/.ssh/a",
        "dd if=.env",
        "grep -f.env",
    ):
        assert policy.check("Bash", {"command": line}).then == "deny", line
    assert policy.check("Bash", {"command": "cat src/b.py"}).then == "allow"


def test_paths_alone_allow_no_command_and_no_call_without_a_path(root):
    policy = allowing("**")
    assert policy.check("run_shell_command", {"command": "make", "dir_path": "src"}).then == "ask"
    assert policy.check("transfer", {"source": "a", "destination": "b"}).then == "ask"
    assert policy.check("Bash", {"command": codex("*** Add File: src/a", "+a")}).then == "ask"


def test_paths_start_from_the_folder_where_the_policy_was_made_and_a_call_from_its_own(root, monkeypatch):
    policy = allowing("src/**")
    monkeypatch.chdir(root / "src")
    assert policy.check("Write", {"file_path": "src/b.py"}).then == "allow"
    assert policy.check("Write", {"file_path": "b.py"}, cwd=root / "src").then == "allow"
    assert policy.check("Write", {"file_path": "src/b.py"}, cwd=root.parent).then == "ask"


def test_argument_names_where_the_path_or_the_patch_is(root):
    policy = allowing("src/**", argument="target")
    assert policy.check("save", {"target": ["src/a", "src/b"]}).then == "allow"
    assert policy.check("save", {"target": ["src/a", "b"]}).then == "ask"
    assert policy.check("save", {"target": codex("*** Delete File: src/b.py")}).then == "allow"


def codex(*rows):
    return "\n".join(["*** Begin Patch", *rows, "*** End Patch"])


def diff(name):
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1,2 +1 @@\n--- a comment\n keep\n"


@pytest.mark.parametrize(
    ("patch", "then"),
    [
        (
            codex(
                "*** Add File: src/a",
                "+*** Add File: .env",
                "*** Update File: src/b.py",
                "*** Move to: src/c",
            ),
            "allow",
        ),
        (codex("*** Add File: src/a", "+a").replace("\n", "\r\n"), "allow"),
        (codex("*** Add File: src/a", "+a", "*** Delete File: Makefile"), "ask"),
        (codex("*** Add File: src/a", "+a", " \t*** Delete File: .env  "), "deny"),
        (codex("*** Update File: src/b.py", "*** Move to: src/../.env", "@@", "+a"), "deny"),
        (codex("*** Add File: src/a", "*** Copy File: b"), "ask"),
        (codex(), "ask"),
        (diff("src/a") + diff("src/b.py"), "allow"),
        ("--- /dev/null\n+++ b/src/my notes\t2026-01-01\n@@ -0,0 +1 @@\n+a\n", "allow"),
        (diff("src/a") + diff(".env"), "deny"),
        (diff("src/a") + "diff --git a/src/b.py b/.env\nrename from src/b.py\nrename to .env\n", "deny"),
        (diff("src/a") + "diff --git a/run b/run\nold mode 100644\nnew mode 100755\n", "ask"),
        ("--- a/src/a\n+++ b/src/a\n@@ -1,99 +1 @@\n-a\n--- a/.env\n+++ /dev/null\n", "deny"),
        ("--- src/.env\n+++ src/.env\n@@ -1 +1 @@\n-a\n+b\n", "deny"),
        (diff("src/a") + '--- "a/\\056env"\n+++ "b/\\056env"\n', "ask"),
        ("diff --git a/src/a b/src/a\nnew file mode 120000\n--- /dev/null\n+++ b/src/a\n", "ask"),
    ],
)
def test_each_file_of_a_patch_counts(root, patch, then):
    commands = Rule(commands="ls", then="allow")
    policy = Policy(default="ask", rules=[commands, *allowing("src/**").rules, *denying(".env").rules])
    assert policy.check("apply_patch", {"command": patch}).then == then
    assert policy.check("git_apply", {"patch": patch}).then == then


def test_a_reason_marks_the_file_in_the_patch(root):
    patch = codex("*** Add File: src/a", "+a", "*** Delete File: Makefile")
    (reason,) = allowing("src/**").check("apply_patch", {"command": patch}).reasons
    assert [patch[part["start"] : part["end"]] for part in reason.detail["parts"]] == ["Makefile"]
    assert reason.message == 'The policy asks by default, and no rule allows "Makefile".'


def test_a_glob_in_a_command_is_checked_file_by_file(root):
    policy = allowing("**", commands="cat *")
    for line, then in {
        "cat src/*.py": "allow",
        "cat src/o*/key": "ask",
        "cat .*/home": "ask",
        "cat *": "allow",
    }.items():
        assert policy.check("Bash", {"command": line}).then == then, line
    (root / "--option").touch()
    assert policy.check("Bash", {"command": "cat *"}).then == "ask"


def test_globs_that_take_too_many_look_ups_ask(root, monkeypatch):
    monkeypatch.setattr(limits, "PATH_LOOKUPS", 5)
    verdict = denying(".env").check("Bash", {"command": "cat */*/*"})
    assert verdict.then == "ask"
    assert "over the limit of 5 look-ups" in verdict.reasons[0].message
