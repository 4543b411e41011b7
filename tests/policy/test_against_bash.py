"""Random lines go before a policy and then to a real bash, whose only programs are stand-ins that log themselves.

SAYSO_TEST_LINES sets how many lines are tried, and SAYSO_TEST_SEED which.
"""

import os
import random
import shutil
import subprocess

import pytest

from sayso import Policy, Rule

LINES = int(os.environ.get("SAYSO_TEST_LINES", "700"))
SEED = int(os.environ.get("SAYSO_TEST_SEED", "1"))

COMMANDS = ["ok", "ok a", "ok 'a b'", 'ok "a"', "exact one", "ok", "ok a", "bad", "bad a", "exact one two"]
SHAPES = [
    *(
        "@; @",
        "@ && @",
        "@ || @",
        "@ | @",
        "@ & @",
        "@\n@",
        "(@)",
        "{ @; }",
        "! @",
        "if @; then @; fi",
        "@ # @",
    ),
    *(
        "ok '@'",
        'ok "@"',
        "ok $(@)",
        'ok "$(@)"',
        "ok `@`",
        "ok <(@)",
        "ok ${x:-$(@)}",
        "ok $'@'",
        "x=$(@) @",
    ),
    *("ok <<E\n@\nE\n@", "ok <<'E'\n$(@)\nE", "ok <<E\n$(@)\nE", "ok <<-E | @\n\t@\n\tE", "ok <<< '@'"),
    *(
        "@ 2>&1",
        "@ >/dev/null",
        "@ >file",
        "env @",
        "sh -c '@'",
        "eval @",
        "ok | xargs @",
        "time @",
        "command @",
    ),
    *("case a in a) @;; esac", "for x in a; do @; done", "f() { @; }; f", "[[ $(@) ]]", "ok \\\n a; @"),
]
NOISE = [
    *" \t\n\r;&|()<>'\"`\\#${}[]!=*~-,\f\u00a0é",
    *(
        "\\\n",
        "\\ ",
        "\n\\",
        "$(",
        "<<E",
        "\nE\n",
        "E",
        " == ",
        " =~ ",
        "&>",
        ">&",
        "2",
        " bad ",
        ";bad",
        "''",
    ),
]


def random_line(choose, depth=0):
    if depth > 2 or choose.random() < 0.3 * depth:
        return choose.choice(COMMANDS)
    first, *rest = choose.choice(SHAPES).split("@")
    return first + "".join(random_line(choose, depth + 1) + text for text in rest)


def random_lines():
    choose = random.Random(SEED)
    for _ in range(LINES):
        line = random_line(choose, choose.randrange(2))
        for _ in range(choose.choice([0, 1, 1, 2, 3])):
            place = choose.randint(0, len(line))
            line = line[:place] + choose.choice(NOISE) + line[place + (choose.random() < 0.2) :]
        yield line


@pytest.fixture
def run(tmp_path):
    """Runs a line, and gives the commands that it started and the files that it left."""
    programs, folder = tmp_path / "bin", tmp_path / "work"
    programs.mkdir()
    bash = shutil.which("bash")
    for name in ("ok", "exact", "bad"):
        (programs / name).write_text(f'#!/bin/sh\nprintf "%s\\0" "{name} $*" >> "{tmp_path}/log"\n')
        (programs / name).chmod(0o755)
    for name, real in (("env", shutil.which("env")), ("xargs", shutil.which("xargs")), ("sh", bash)):
        (programs / name).symlink_to(real)
    # A command that does not exist counts too. The trap waits for those in the background.
    start = tmp_path / "start"
    start.write_text(
        f'command_not_found_handle() {{ printf "%s\\0" "missing $*" >> "{tmp_path}/log"; }}; trap wait EXIT\n'
    )

    def run(line):
        folder.mkdir()
        (tmp_path / "log").write_text("")
        env = {"PATH": str(programs), "HOME": str(folder), "BASH_ENV": str(start)}
        subprocess.run(
            [bash, "-c", "--", line], cwd=folder, env=env, input=b"", capture_output=True, timeout=60
        )
        files = list(folder.iterdir())
        shutil.rmtree(folder)
        return (tmp_path / "log").read_bytes().decode(errors="replace").split("\0")[:-1], files

    return run


def test_an_allowed_line_runs_only_allowed_commands_and_writes_no_file(run):
    rule = Rule(commands=["ok *", "exact one", "env *", "sh -c *", "eval *", "xargs *"], then="allow")
    policy = Policy(default="ask", rules=[rule])
    started = 0
    for line in random_lines():
        if policy.check("Bash", {"command": line}).then == "allow":
            commands, files = run(line)
            assert all(each.startswith("ok ") or each == "exact one" for each in commands), (line, commands)
            assert not files, line
            started += len(commands)
    assert started > LINES / 20


def test_a_line_that_gets_past_a_deny_does_not_run_the_denied_command(run):
    policy = Policy(rules=[Rule(commands="bad *", then="deny")])
    tried = 0
    for line in random_lines():
        # With noise in it, /dev/null could become a file outside the test's folder.
        stays_inside = "/" not in line
        if "bad" in line and stays_inside and policy.check("Bash", {"command": line}).then == "allow":
            assert not any(each.startswith("bad ") for each in run(line)[0]), line
            tried += 1
    assert tried > LINES / 100
