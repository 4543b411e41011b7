"""What the terminal shows of a call that its own caller runs, and the allowances of its thread."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import sayso
from sayso.gate.caller import CallRequest
from sayso.gate.external import ExternalGate
from sayso.gate.external_agent import ExternalTerms
from sayso.ledger import Ledger

POLICY = sayso.Policy(default="ask", rules=[sayso.Rule(commands="ls *", then="allow")])
TERMS = ExternalTerms("coder", "here", POLICY, timedelta(hours=3), idle=timedelta(minutes=30))


@pytest.fixture
def call(project):
    async def propose(request, hold):
        async with Ledger.open(project.folder / ".sayso" / "ledger.db") as ledger:
            until = None if hold is None else datetime.now(UTC) + timedelta(seconds=hold)
            return await ExternalGate(ledger, TERMS, "desktop", waits_until=until).propose(request)

    def call(name, *, thread=None, hold=None, **args):
        request = CallRequest(name=name, args=args, thread=thread, cwd="/work/shop", request="Fix the tests.")
        return asyncio.run(propose(request, hold))

    return call


def card(project, call):
    return [line[11:] for line in project("inbox", call.pause.id).out.splitlines() if line.startswith("│")]


def test_a_command_stands_under_its_request_with_its_folder_and_other_arguments(project, call):
    lines = card(project, call("Bash", command="ls && make\n\x1b[2Jrm x", dir_path="web"))
    assert lines[:6] == [
        "Fix the tests.",
        "Bash",
        "  $ ls && make",
        "  ┆ \\x1b[2Jrm x",
        'dir_path: "web"',
        'dir_path "web", from "/work/shop"',
    ]


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        (
            "Edit",
            {"old_string": "a\n\tb", "new_string": "a\n  b ", "replace_all": True},
            ["old_string → new_string:", "  ┆  a", "  ┆ -\\tb", "  ┆ +  b·", "replace_all: true"],
        ),
        (
            "MultiEdit",
            {"edits": [{"old_string": "", "new_string": "b", "replace_all": False}]},
            ["edits #1", "old_string → new_string:", "  ┆ +b", "replace_all: false"],
        ),
        (
            "write_file",
            {"file_path": "x", "content": "a\n"},
            ['file_path: "x"', "content:", "  ┆ +a", "  ┆ +"],
        ),
        ("apply_patch", {"command": "*** Begin Patch\n-a"}, ["command:", "  ┆ *** Begin Patch", "  ┆ -a"]),
    ],
)
def test_a_change_to_a_file_is_a_diff_that_leaves_nothing_out(project, call, name, args, expected):
    assert card(project, call(name, **args))[: len(expected) + 3] == [
        "Fix the tests.",
        name,
        *expected,
        '"/work/shop"',
    ]


def test_the_card_and_the_receipt_say_that_the_client_has_to_call_again(project, call):
    assert "The client waits until" in card(project, call("refund", hold=600))[-2]
    stopped = "The client has stopped waiting. Nothing runs unless it calls again"
    late = call("refund", hold=0)
    assert card(project, late)[-2:] == [
        f"{stopped} within 3 h of an approval.",
        "An allowance holds in all calls of desktop that name no thread, until it has been idle for 30 min.",
    ]
    assert f"Recorded. {stopped} by 2" in project("approve", late.pause.id).out


def test_allowances_are_listed_and_withdrawn(project, call):
    first = call("Bash", thread="s-1", command="npm test")
    assert 'in the thread "s-1"' in project("approve", first.pause.id, "--allow-command", "npm *").err
    project("approve", call("Write", thread="s-1").pause.id, "--remember")
    listed = project("allowances", first.thread[:8]).out.splitlines()
    assert [line.split(maxsplit=2)[1:] for line in listed[1:]] == [["Write", "any call"], ["Bash", '"npm *"']]
    assert 'Did you mean "Write"' in project("withdraw", first.thread, "Wrte").err

    assert "Write" in project("withdraw", first.thread, "--command", "npm *").out
    assert call("Bash", thread="s-1", command="npm ci").status == "waiting"
    assert call("Write", thread="s-1", n=1).status == "approved"
    assert "no allowances" in project("withdraw", first.thread).out
    assert call("Write", thread="s-1", n=2).status == "waiting"


def test_a_chat_with_an_external_agent_is_refused_before_its_first_message(project):
    (project.folder / "sayso.toml").write_text("[agents.coder]\nexternal = true\n")
    ended = project("chat", "coder")
    assert "is external" in ended.err
    assert "you>" not in ended.out
