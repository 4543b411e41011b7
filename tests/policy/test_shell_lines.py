"""A rule's `commands`, on lines of shell as agents write them and as someone would who wants to slip past."""

import subprocess
import sys

import pytest

from sayso import ConfigError, Policy, Rule, limits
from sayso.records import ToolInfo

READERS = Rule(commands=["git status", "git log *", "ls *", "grep *", "echo *", "cat *"], then="allow")
ALLOWING = Policy(default="ask", rules=[READERS])
DENYING = Policy(rules=[Rule(commands=["rm *", "git push *", "git * --force *"], then="deny")])


def check(policy, line):
    return policy.check("Bash", {"command": line})


def marked(line, reason):
    return [line[part["start"] : part["end"]] for part in reason.detail["parts"]]


@pytest.mark.parametrize(
    "line",
    [
        "git status",
        "  git   log\t--oneline -5\n",
        "git log",
        "ls && git status || echo no; ls &",
        "git log | grep 'a; rm -rf x' | cat",
        "(ls; { git status; })",
        "if ls a; then echo yes; else echo no; fi",
        "! grep -q a b",
        "ls\n\nls # ; rm x",
        "ls \\\n  -la",
        "ls 2>/dev/null; ls >/dev/null 2>&1; ls &>/dev/null",
        "cat < notes.txt",
        "cat <<'END' | grep a\n$(rm x)\nEND\nls",
        "cat <<-END\n\tplain\n\tEND",
        "cat <<< 'a b'",
        "'git' \"status\"",
        'grep "a$" b \\; \'$(rm x)\' "\\$HOME"',
        "git log HEAD~2..HEAD@{1} --format=%h",
        "echo 'héllo 🙂' && ls ~/notes",
        ["git", "log", "a; rm x", "$(b)"],
        ["bash", "-lc", "ls | grep a"],
    ],
)
def test_a_line_is_allowed_when_each_of_its_commands_is(line):
    assert check(ALLOWING, line).then == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("git status --short", "git logs", "./ls", "/tmp/ls", "LS", "", "# nothing", "sudo ls", "sh -c ls"),
        *(
            "git log && make install",
            "ls; make",
            "ls | make",
            "ls & make",
            "ls\nmake",
            "(make)",
            "ls\n\\make",
        ),
        *(
            "ls $(ls)",
            "ls `ls`",
            "cat <(ls)",
            "ls $X",
            'ls "${X}"',
            "ls $((1))",
            "ls {a,b}",
            "ls *",
            "ls ~bob",
        ),
        *("ls > a", "ls >> a", "ls >| a", "ls &> a", "ls >&a", "ls <> a", "(ls) > a", "> a", "ls 2>1"),
        *("X=1 ls", "PATH=.; ls", "export PATH=.; ls", "for PATH in .; do ls; done", "ls {PATH}>/dev/null"),
        *("ls() { echo; }; ls", "[[ a ]] && ls", "((PATH=1)); ls", "cat < /dev/tcp/localhost/1"),
        *(
            "cat <<END\n$(ls)\nEND",
            "cat <<END\n`make`\nEND",
            "cat <<END\nEN\\\nD\nmake\nEND",
            "cat <<END\nno end",
        ),
        *("cat <<END\nEND\nmake\nEND", "cat <<'END' && make\na\nEND", "cat <<E'N'D\nEND\nmake\nE'N'D"),
        *(
            "ls\r",
            "ls #\\\nmake",
            "ls a#;make",
            "ls \\ #;make",
            "echo == a;make",
            "git status 2>/dev/null -s",
        ),
        *("ls &>/dev/null make", "echo $\\\n(make)", 'echo "$\\\n(make)"', "ls 'open", "ls &&", "ls\0"),
        ["git", "status", "-s"],
        ["X=1", "ls"],
        ["ls -la"],
        ["bash", "-c", "ls; make"],
        [],
        7,
        ["ls", 7],
    ],
)
def test_any_other_line_asks(line):
    assert check(ALLOWING, line).then == "ask"


@pytest.mark.parametrize(
    "line",
    [
        *(
            "rm x",
            "ls && rm x",
            "ls | rm",
            "/bin/rm x",
            "RM x",
            "\\rm x",
            "r'm' x",
            "r\\\nm x",
            "$'\\x72m' x",
        ),
        *("X=1 rm x", ">log rm x", ">&-rm x", "git >log push", "rm $X", "ls; rm x; (", "git a b --force"),
        *(
            "echo $(rm x)",
            'echo "a `rm x`"',
            "echo `echo \\`rm x\\``",
            "cat <(rm x)",
            "X=$(rm x)",
            "X=(a $(rm x))",
        ),
        *(
            "echo ${X:-$(rm x)}",
            "echo ${X:-`rm x`}",
            "echo $((1 + $(rm x)))",
            "[[ $(rm x) ]]",
            "ls > $(rm x)",
        ),
        *("cat <<END\n`rm x`\nEND", "cat <<END\n  $(rm x)\nEND", "f() { rm x; }", "case a in a) rm x;; esac"),
        *("for a in $(rm x); do ls; done", "while ls; do rm x; done", "time rm x", "! rm x", "command rm x"),
        *("sudo rm x", "sudo -u bob -E rm x", "sudo --user bob rm x", "env -i A=1 rm x", "env -S 'rm x'"),
        *(
            "xargs rm",
            "xargs -0 -n 1 rm",
            "timeout -s 9 5 nice -n 1 rm x",
            "find . -exec rm {} +",
            "watch 'rm x'",
        ),
        *(
            "sh -c 'rm x'",
            "bash -o pipefail -lc 'ls; rm x'",
            "sudo sh -c \"env sh -c 'rm x'\"",
            "su -c 'rm x'",
        ),
        *(
            "eval 'rm' x",
            "trap 'rm x' EXIT",
            "sh <<'END'\nrm x\nEND",
            "bash <<< 'rm x'",
            "xargs -I% sh -c 'rm %'",
        ),
        *("pkexec rm x", "runuser -u bob -- rm x", "strace -f -o log rm x", "gtimeout 5 rm x", "noglob rm x"),
        *("unshare -r rm x", "nsenter -t 1 rm x", "chrt 1 rm x", "script -qc 'rm x'"),
        *("bash ./rm x", ". rm x", "source /dev/stdin <<< 'rm x'"),
        ["rm", "x"],
        ["sh", "-ec", "rm x"],
    ],
)
def test_a_deny_finds_its_command_wherever_it_is(line):
    assert check(DENYING, line).then == "deny"


@pytest.mark.parametrize(
    "line",
    [
        *("$X x", "$(echo rm) x", "git $X", "/bin/r? x", "{rm,x}", "echo rm x | sh", 'sh -c "$X"', "sudo $X"),
        *("echo push | xargs git", "xargs -I% % x", "time { rm x; }", "let 'a[$(rm x)]'", "ls 'open"),
    ],
)
def test_a_line_that_might_run_a_denied_command_asks(line):
    verdict = check(DENYING, line)
    assert (verdict.then, verdict.reasons[0].kind) == ("ask", "error")


@pytest.mark.parametrize(
    "line",
    [
        *(
            "echo rm x",
            "echo 'a; rm x'",
            "echo $X *.py > a",
            "git rm x",
            "rmdir x",
            "# rm x",
            "command -v rm",
        ),
        *("sudo -u rm ls", "xargs -0 grep rm", "cat <<'END'\nrm x\nEND", "bash build.sh", "X=(rm x)"),
        *("for a in b c; do echo ${a%.*}; done", "[ -f a ] && [[ -d b ]]", "echo $((1 + 2))"),
        "gh pr create --body \"$(cat <<'END'\nIt's done (really)\nEND\n)\"",
    ],
)
def test_a_deny_leaves_other_lines_alone(line):
    assert check(DENYING, line).then == "allow"


def test_rules_share_a_line_but_only_where_their_condition_holds():
    tests = Rule(commands="make test", when="context.trusted", then="allow")
    policy = Policy(default="ask", rules=[READERS, tests])
    line = {"command": "ls && make test"}
    assert policy.check("Bash", line, context={"trusted": True}).then == "allow"
    assert policy.check("Bash", line, context={"trusted": False}).then == "ask"
    assert check(policy, "ls").then == "allow"  # the condition, which would fail here, is not evaluated


@pytest.mark.parametrize(
    ("line", "then"),
    [
        *[(line, "allow") for line in ("sudo ls", "sh -c 'ls'", "sh build.sh", "find . -name a", "printf a")],
        *[(line, "ask") for line in ("sudo make", "sh -c make", "find . -exec make \\;", "ls | xargs ls")],
        *[
            (line, "ask")
            for line in ("sudo X=1 ls", "ls | sh", "printf -v PATH .; ls", "printf a%n PATH; ls")
        ],
    ],
)
def test_an_allowed_wrapper_does_not_allow_what_it_runs(line, then):
    wrappers = Rule(commands=["sudo *", "sh *", "find *", "xargs *", "printf *"], then="allow")
    assert check(Policy(default="ask", rules=[READERS, wrappers]), line).then == then


def test_wildcards_exceptions_and_quotes_in_a_pattern():
    patterns = ["npm run test:*", "git -C * status", "cat docs/*", "echo '*'", "make *", "!make * install *"]
    policy = Policy(default="ask", rules=[Rule(commands=patterns, then="allow")])
    for line in ("npm run test:unit", "git -C a status", "cat docs/a", "echo '*'", "make -j2 all"):
        assert check(policy, line).then == "allow", line
    for line in (
        "npm run test:a b",
        "git -C a push status",
        "cat docs/../../a",
        "echo a",
        "make -j2 install",
    ):
        assert check(policy, line).then == "ask", line


def test_a_reason_names_the_parts_that_caused_it_and_says_where_they_are():
    policy = Policy(
        default="ask", rules=[READERS, Rule(commands="git push *", reason="Pushing needs a look.")]
    )
    line = "echo 'é🙂' && make install && ls > out; echo $(git push origin)"
    default, pushing = check(policy, line).reasons
    assert marked(line, default) == ["make install", "ls > out", "echo $(git push origin)"]
    assert '"make install", "ls > out" (it writes to a file)' in default.message
    assert default.detail["parts"][0]["patterns"] == ["make install", "make install *"]
    assert pushing.message == 'Pushing needs a look: "git push origin".'
    assert marked(line, pushing) == ["git push origin"]
    assert marked("sh -c 'ls; rm x'", check(DENYING, "sh -c 'ls; rm x'").reasons[0]) == ["rm x"]
    (part,) = check(DENYING, ["bash", "-lc", "ls; rm x"]).reasons[0].detail["parts"]
    assert (part["argument"], part["index"], part["start"], part["end"]) == ("command", 2, 4, 8)


def test_denying_by_default_denies_what_is_left_over_but_asks_about_what_cannot_be_parsed():
    policy = Policy(default="deny", rules=[READERS, Rule(commands="git push *")])
    assert '"make"' in check(policy, "ls; make").reasons[0].message
    verdicts = [check(policy, line).then for line in ("ls; make", "$X", "ls; git push", "ls '")]
    assert verdicts == ["deny", "deny", "ask", "ask"]


def test_argument_names_where_the_line_is():
    policy = Policy(default="ask", rules=[Rule(commands="ls *", argument="cmd", then="allow")])
    assert policy.check("exec", {"cmd": "ls"}).then == "allow"
    assert policy.check("exec", {"cmd": "make", "command": "ls"}).then == "ask"
    assert policy.check("exec", {"command": "ls"}).then == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "ls " + "a" * limits.LINE_SIZE,
        "ls|" * (limits.LINE_OPERATORS + 1),
        "cat <<END\n$(ls)" + " $a" * limits.LINE_OPERATORS + "\nEND",
        "sh <<'END'\nls " + "a" * limits.LINE_SIZE + "\nEND",
        "sh <<'END'\ncat <<'E'\n" + "a" * (limits.LINE_TEXT // 2) + "\nE\nEND",
        "ls;" * (limits.LINE_COMMANDS + 1),
        "ls" + " a" * limits.LINE_WORDS,
        "echo $(" * (limits.LINE_DEPTH + 1) + "ls" + ")" * (limits.LINE_DEPTH + 1),
        "sudo " * (limits.LINE_DEPTH + 1) + "ls",
    ],
    ids=[
        "size",
        "operators",
        "variables",
        "script",
        "text",
        "commands",
        "words",
        "substitutions",
        "wrappers",
    ],
)
def test_a_line_past_a_limit_asks_and_names_the_limit(line):
    verdict = check(DENYING, line)
    assert verdict.then == "ask"
    assert "over the limit of" in verdict.reasons[0].message


@pytest.mark.parametrize(
    "shape", ["cat > a <<'END'\n@END", "cat <<END\n@END", "ls \"$(cat <<-'END'\n@\tEND\n)\""]
)
def test_a_here_document_of_a_megabyte_is_read(shape):
    line = shape.replace("@", "rm(a) | $b\n" * 100_000)
    assert check(DENYING, line).then == "allow"
    assert check(DENYING, line + "\nrm x").then == "deny"


@pytest.mark.parametrize(
    "shape", ["echo '<<END'\n@\nrm x\nEND", "echo '<<END'; [[ a\n]]; rm x; @; [[ b\nEND\n]]"]
)
def test_what_only_looks_like_a_long_here_document_hides_no_command(shape):
    assert check(DENYING, shape.replace("@", "ls " + "a" * 2000)).then != "allow"


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"commands": ["ls && make"]}, "commands"),
        ({"commands": ["echo $HOME"]}, "commands"),
        ({"commands": ["echo 'open"]}, "commands"),
        ({"commands": []}, "commands"),
        ({"commands": ["!ls"]}, "commands"),
        ({"paths": ["src/*.{js,ts}"]}, "paths"),
        ({"paths": ["$HOME/**"]}, "paths"),
        ({"argument": "cmd"}, "argument"),
        ({"remember": False, "then": "allow"}, "remember"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused_at_load(settings, field):
    with pytest.raises(ConfigError) as raised:
        Rule(**settings)
    assert list(raised.value.fields) == [field]


def test_a_rule_for_an_argument_that_no_tool_has_is_refused_at_load():
    tools = [ToolInfo(name="shell", schema={"properties": {"cmd": {}}})]
    with pytest.raises(ConfigError, match='"shell" has no argument "command"'):
        DENYING.verify(tools)
    Policy(rules=[Rule(commands="rm *", argument="cmd")]).verify(tools)


def test_a_policy_loads_only_the_libraries_that_it_uses():
    program = (
        "import sys, sayso\n"
        "assert sayso.Policy(ask=['b'], rules=[sayso.Rule('c', commands='ls')]).check('a').then == 'allow'\n"
        "print(*{'tree_sitter', 'cel_expr_python', 'genai_prices', 'langchain_core'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
