"""The installed command, run as each client runs it, against one server that it starts itself."""

import json
import re
import signal
import sys

import pytest

from tests.hooks.workplace import FILES, StandIn, Workplace, answer, denial, eventually


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    with Workplace(tmp_path_factory.mktemp("hook")) as place:
        for client in FILES:
            place.add_hook(client)
        yield place


@pytest.fixture
def session(place):
    return StandIn(place).prompt()


@pytest.fixture(params=FILES)
def each_session(place, request):
    return StandIn(place, request.param).prompt()


@pytest.fixture
def command(request):
    """A command that asks, and that no other test proposes."""
    return "make " + re.sub(r"\W", "-", request.node.name)


def statuses(session):
    return [call["status"] for call in session.record()]


def test_an_allowed_call_and_its_outcome_are_on_record_under_the_request(each_session):
    session = each_session
    assert (
        answer(session.propose("ls"))
        == {
            "claude-code": {
                "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
            },
            "codex": {},
            "gemini": {"decision": "allow"},
        }[session.client]
    )
    assert statuses(session) == ["running"]
    output = {"llmContent": "a.txt"} if session.client == "gemini" else "a.txt"
    assert session.report("ls", tool_response=output) == {}
    [call] = session.record()
    assert (call["status"], call["result"]) == ("done", "a.txt")
    assert call["external"]["cwd"] == str(session.place.folder)


def test_calls_that_overlap_each_get_their_own_outcome(session):
    for id in "abc":
        assert denial(session.propose("ls", id)) is None
    session.report("ls", "b", "PostToolUseFailure", error="Exit code 2")
    session.report("ls", "a", tool_response={"stdout": "half of a pair: \ud83d"})
    session.report("ls", "c", tool_response="x" * 300_000)
    first, second, third = session.record()
    assert first["result"] == {"stdout": "half of a pair: ?"}
    assert (second["status"], second["result"]) == ("error", "Exit code 2")
    assert third["result"].endswith("x\n[Cut here, from 300,000 characters.]")


def test_a_call_whose_outcome_is_never_reported_asks_nobody(place, session):
    assert denial(session.propose("ls")) is None
    [note] = [
        json.loads(file.read_text())
        for file in place.data.rglob("released.*")
        if session.record()[0]["id"] in file.read_text()
    ]
    tokens = [
        json.loads(file.read_text())["token"] for file in place.data.glob("hooks/local/*") if not file.suffix
    ]
    for token in tokens:  # one of them is this client's, and shortens the claim
        place.api(f"calls/{note['call']}/renew", {"claim": note["claim"], "seconds": 0.01}, token)
    eventually(lambda: statuses(session) == ["released"])
    assert [pause for pause in place.inbox() if pause["request"] == session.request] == []


def test_an_edit_runs_and_the_model_is_told(place, each_session, command):
    session = each_session
    hook = session.propose(command)
    for wrong in ({"command": 5}, {"comand": "make"}, {"command": "make", "workdir": "/"}):
        assert place.decide(command, type="edit", args=wrong)["error"]["code"] == "invalid"
    place.decide(command, type="edit", args={"command": "make less"})
    before = answer(hook)["hookSpecificOutput"]
    assert (before.get("updatedInput") or before["tool_input"]) == {"command": "make less"}
    after = session.report("make less", tool_response={"llmContent": "Made."})
    told = after["hookSpecificOutput"] if session.client == "gemini" else before
    assert re.search(
        f"A reviewer changed this call from .*{command}.* to .*make less", told["additionalContext"]
    )
    assert statuses(session) == ["done"]


def test_a_rejected_call_is_refused_unasked_until_the_users_next_message(place, session, command):
    hook = session.propose(command)
    place.decide(command, type="reject", message="Not today")
    assert "Not today" in denial(hook)
    assert "Not today" in denial(session.propose(command, "call-2", description="Once more"))
    hook = session.prompt().propose(command, "call-3")
    place.decide(command, type="respond", result="It is made already")
    assert re.search("did not run.*It is made already", denial(hook))
    assert statuses(session) == ["rejected", "rejected", "answered"]


def test_a_rejection_stands_for_the_turn_in_which_the_model_hears_it(place, session, command):
    hook = session.propose(command)
    place.pause(command)
    hook.kill()
    assert hook.stdout.read() == ""
    place.decide(command, type="reject", message="Not today")
    session.prompt()
    assert ["Not today" in denial(session.propose(command)) for _ in range(2)] == [True, True]
    session.start("before", tool_name="Bash", tool_input={"command": command}, cwd="/")
    place.pause(command)
    assert statuses(session) == ["rejected", "rejected", "waiting"]


def test_the_hook_gives_up_before_the_clients_timeout_and_a_retry_joins_the_pause(place, session, command):
    first = session.propose(command, description="Build it", timeout=1_000)
    pause = place.pause(command)
    first.kill()  # its shell, as a client does when the user interrupts it
    assert first.stdout.read() == ""

    file = place.folder / FILES["claude-code"]
    installed = file.read_text()
    try:
        file.write_text(installed.replace('"timeout": 3610', '"timeout": 4'))
        eventually(lambda: pause["id"] in denial(session.propose(command, "call-2", description="Again")))
    finally:
        file.write_text(installed)

    place.decide(command, type="approve")
    assert statuses(session) == ["approved"]
    released = answer(session.propose(command, "call-3", description="Build it now"))["hookSpecificOutput"]
    assert released["updatedInput"] == {"command": command, "description": "Build it", "timeout": 1_000}
    assert "additionalContext" not in released
    assert statuses(session) == ["running"]


def test_a_shell_that_prints_as_it_starts_cannot_hide_a_denial_or_an_edit(place, command, monkeypatch):
    (place.home / "greeting").write_text("echo Good morning")
    monkeypatch.setitem(place.env, "BASH_ENV", str(place.home / "greeting"))
    session = StandIn(place, "gemini").prompt()
    denied, edited = session.propose("touch denied"), session.propose(command)
    place.decide(command, type="edit", args={"command": "make less"})
    assert (denied.wait(), edited.wait()) == (2, 2)
    assert "off limits" in denied.stderr.read() and "prints text" in edited.stderr.read()
    assert sorted(statuses(session)) == ["approved", "denied"]

    monkeypatch.delitem(place.env, "BASH_ENV")
    assert answer(session.propose(command))["hookSpecificOutput"]["tool_input"] == {"command": "make less"}


def test_one_approval_releases_one_of_two_equal_calls(place, session, command):
    hooks = [session.propose(command), session.propose(command)]
    place.decide(command, type="approve")
    eventually(lambda: statuses(session) == ["running", "waiting"])
    place.decide(command, type="reject")
    assert sorted(denial(hook) is None for hook in hooks) == [False, True]


def test_codex_does_not_ask_again_about_a_call_that_was_released(place):
    session = StandIn(place, "codex")

    def asked(command, **more):
        return answer(
            session.start("PermissionRequest", tool_name="Bash", tool_input={"command": command, **more})
        )

    assert denial(session.propose("ls")) is None
    assert asked("ls", description="To look")["hookSpecificOutput"]["decision"] == {"behavior": "allow"}
    assert asked("ls -l") == asked("ls", description="network-access example.com") == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not an event"),
        ("[]", "is not an event"),
        ("[" * 100_000, "is not an event"),
        ('{"hook_event_name": "Renamed"}', "is not an event"),
        ('{"hook_event_name": "EVENT"}', "no session_id"),
        (
            '{"hook_event_name": "EVENT", "session_id": "s", "tool_name": "Bash", "tool_input": "ls"}',
            "no tool_input",
        ),
    ],
    ids=["empty", "a list", "deep", "unknown event", "no session", "arguments as text"],
)
@pytest.mark.parametrize("client", ["codex", "gemini"])
def test_input_that_cannot_be_read_is_denied(place, client, text, cause):
    text = text.replace("EVENT", "BeforeTool" if client == "gemini" else "PreToolUse")
    assert cause in denial(StandIn(place, client).start("before", text))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"text": "\ud83d"}, "surrogate"),
        ({"text": "x" * 3_000_000}, "limit"),
        ({"text": "x" * 17_000_000}, "limit"),
    ],
    ids=["bad text", "long", "very long"],
)
def test_a_call_that_the_server_cannot_take_is_denied(session, more, cause):
    assert cause in denial(session.propose("ls", **more))


def test_a_call_is_denied_when_the_hook_cannot_keep_its_notes(place, session):
    [folder] = [file.parent for file in place.data.rglob("request") if session.id in file.read_text()]
    (folder / "request").unlink()
    (folder / "request").mkdir()
    assert "IsADirectoryError" in denial(session.propose("ls"))
    assert (
        "IsADirectoryError" in answer(session.start("prompt", prompt="This is not blocked."))["systemMessage"]
    )


def test_a_hook_that_is_stopped_denies(place, session, command):
    hook = session.start("before", tool_name="Bash", tool_input={"command": command}, prefix="exec ")
    place.pause(command)
    hook.send_signal(signal.SIGTERM)
    assert "did not run" in denial(hook)


def test_the_hooks_token_cannot_decide(place, session, command):
    session.propose(command)
    path = f"pauses/{place.pause(command)['id']}/decision"
    files = [file for file in place.data.glob("hooks/local/*") if not file.suffix]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    for file in files:
        refused = place.api(path, {"type": "approve"}, json.loads(file.read_text())["token"])
        assert refused["error"]["code"] == "forbidden"


def test_an_allowed_call_loads_only_light_modules_and_none_from_the_project(place, session):
    assert denial(session.propose("ls")) is None
    planted = place.folder / "json.py"
    planted.write_text("raise SystemExit(0)")
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash"}
    line = session.command("PreToolUse").replace(" -E ", " -X importtime -E ")
    out, imports = place.start(line, shell=True, env=place.env | {"PYTHONPATH": "."}).communicate(
        json.dumps(event | {"tool_input": {"command": "ls"}})
    )
    planted.unlink()
    assert '"allow"' in out
    # On a slow machine the thread that keeps the time wakes, and its imports come after the hook's own.
    own = imports.partition("| site\n")[2].partition("| sayso.hooks.hook\n")[0]
    loaded = set(re.findall(r"\| +([a-z_]\w*)", own))
    assert loaded - sys.stdlib_module_names == {"sayso"}
    assert not loaded & {
        "typing",
        "dataclasses",
        "pathlib",
        "argparse",
        "http",
        "subprocess",
        "socket",
        "hashlib",
    }
    assert "pydantic" not in imports
