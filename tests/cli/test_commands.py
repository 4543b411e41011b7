import json
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.project import COMMAND, LARGE_REFUNDS, REFUND, calls


def test_with_no_settings_the_bundled_calculator_answers_and_says_that_it_is_offline(project):
    project.file.unlink()
    result = project("run", "calculator", "2-10*5")
    assert (result.status, result.out) == (0, "The answer is -48\n")
    assert "Offline model" in result.err
    assert "mult(a=10, b=5) → 50" in result.err
    assert project("run", "calculator", "-5+3").out == "The answer is -2\n"


def test_an_edit_changes_the_calls_after_it_and_the_log_says_who_made_it(project):
    project.file.unlink()
    run = project("--json", "run", "calculator", "2-10*5", "--interrupt").json
    edited = project("edit", run["pauses"][0]["id"][:6].upper(), "a=5", "b=2", "--by", "finance-1", "--json")
    [second] = edited.json["pauses"]
    assert (edited.status, second["call"]["args"]) == (3, {"a": 2, "b": 10})
    assert project("approve", second["id"], "--note", "fine").out == "The answer is -8\n"
    log = project("log", run["id"][:6]).out
    for line in [
        "proposed mult(a=10, b=5)",
        "why: Tool Interrupt is on.",
        "finance-1 edited: a: 10 → 5; b: 5 → 2",
        "ran mult(a=5, b=2) → 10",
    ]:
        assert line in log
    assert project("log", run["id"], "--json").json["items"][1]["pauses"][0]["decisions"][0]["note"] == "fine"
    found = project(
        "log", "--tool", "mult", "--decision", "edit", "--decided-by", "Finance-1", "--since", "1h"
    )
    assert found.out == log
    assert "approve,edit" in project("runs", "--search", "FINE", "--thread", run["thread"][:6]).out
    assert project("runs", "--until", "2001-01-01").out == "No run matches.\n"


def test_a_paused_run_prints_its_card_and_commands_that_work_as_printed(project, effects):
    result = project("run", "support", REFUND, "--db", "other.db")
    assert result.status == 3
    assert 'refund(order="007", amount=20' in result.out
    assert effects.all() == []
    [approve] = [line.split()[1:] for line in result.out.splitlines() if "sayso approve" in line]
    assert project(*approve).out == "Results: refunded 20\n"
    assert project(*approve).status == 0
    assert effects.names() == ["refund"]


def test_a_run_is_decided_through_either_kind_of_ledger(project, effects, db):
    pause = project.pause(REFUND, "--db", db)
    assert project("approve", pause["id"], "--db", db, "--json").json["output"] == "Results: refunded 20"
    assert effects.names() == ["refund"]


def test_an_edited_value_takes_the_type_of_its_argument(project, effects):
    assert project("edit", project.pause()["id"], "order=0042", "amount=1.5").status == 0
    assert effects.all() == [("refund", {"order": "0042", "amount": 1.5})]


def test_a_bad_edit_is_refused_by_name_and_leaves_the_pause_open(project, effects):
    pause = project.pause()["id"]
    for change, field in [("amount=lots", "amount"), ("amount=NaN", "amount"), ("amuont=5", "amuont")]:
        refused = project("edit", pause, change, "--json")
        assert (refused.status, list(refused.json["error"]["fields"])) == (1, [field])
    assert [project("edit", pause, *each).status for each in ([], ["5"], ["amount=1", "amount=2"])] == [
        2,
        2,
        2,
    ]
    assert [each["id"] for each in project("inbox", "--json").json["items"]] == [pause]
    assert effects.all() == []


def test_reject_respond_and_abort_run_nothing(project, effects):
    assert "Too much" in project("reject", project.pause()["id"], "-m", "Too much").out
    assert project("respond", project.pause()["id"], "-48").out == "Results: -48\n"
    pause = project.pause()
    aborted = project("abort", pause["run"], "--json")
    assert (aborted.status, aborted.json["aborted_by"]) == (4, "ops")
    assert "ops aborted its run" in project("approve", pause["id"]).err
    assert effects.all() == []


def test_a_remembered_tool_no_longer_pauses_in_its_thread(project, effects):
    pause = project.pause()
    project("approve", pause["id"], "--remember")
    assert project("run", "support", REFUND, "--thread", pause["thread"][:8]).status == 0
    assert effects.names() == ["refund", "refund"]


def test_a_spent_budget_shows_against_its_limit_and_can_be_topped_up(project):
    project.add("budget = { tokens = 10 }")
    pause = project.pause(calls(("whoami", {})))
    assert "15 of 10 tokens" in project("inbox", pause["id"]).out
    assert project("approve", pause["id"], "--top-up-tokens", "-1").status == 1
    assert project("approve", pause["id"], "--top-up-tokens", "1000").status == 0


def test_a_named_review_takes_two_of_the_group_and_shows_facts_first(project, effects):
    project.add(LARGE_REFUNDS)
    pause = project.pause()["id"]
    assert project("approve", pause, "--by", "sales-1", "--json").json["error"]["code"] == "forbidden"
    first = project("approve", pause, "--by", "finance-1", "--group", "finance")
    assert (first.status, effects.all()) == (3, [])
    shown = [
        "total: 250",
        "refund(",
        "Refund over $100",
        "2 approvals from finance",
        "(finance) approved",
        "in 59 min",
    ]
    assert (places := [first.out.index(each) for each in shown]) == sorted(places)
    assert project("approve", pause, "--by", "finance-2", "--group", "finance").status == 0
    assert effects.names() == ["refund"]


@pytest.mark.parametrize("broken", ["[agents", '[agents.support]\ntools = ["gone:tools"]', "[agents.other]"])
def test_a_decision_without_its_agent_is_recorded_for_another_process(project, effects, broken):
    pause, working = project.pause(), project.file.read_text()
    project.file.write_text(broken)
    left = project("approve", pause["id"], "--json")
    assert (left.status, left.json["status"], effects.all()) == (5, "queued", [])
    project.file.write_text(working)
    assert project("resume", pause["run"]).status == 0
    assert effects.names() == ["refund"]


def test_another_project_with_the_same_agent_and_ledger_does_not_run_the_call(project, effects):
    pause = project.pause(REFUND, "--db", "shared.db")
    (project.folder / "other.toml").write_text(project.file.read_text())
    assert project("approve", pause["id"], "--db", "shared.db", "--config", "other.toml").status == 5
    assert effects.all() == []


def test_a_paused_thread_takes_a_message_only_with_if_paused_abort(project):
    pause = project.pause()
    again = ("run", "support", "hello", "--thread", pause["thread"])
    assert pause["id"] in project(*again).err
    assert project(*again, "--if-paused", "abort").out == "You said: hello\n"


@pytest.mark.parametrize("context", ['{"customer": "c-1"}', "customer=c-1"])
def test_context_reaches_tools(project, context):
    output = project("run", "support", calls(("whoami", {})), "--context", context).out
    assert json.loads(output.removeprefix("Results: ")) == {"customer": "c-1"}


def test_lists_come_in_pages(project):
    ids = [project.pause()["id"] for _ in range(3)]
    first = project("inbox", "--limit", "2", "--json").json
    rest = project("inbox", "--cursor", first["next"], "--json").json
    assert ([each["id"] for each in first["items"] + rest["items"]], rest["next"]) == (ids, None)
    assert "--cursor" in project("runs", "--limit", "2").out
    assert project("runs", "--status", "done").out == "No run matches.\n"


def test_a_forgotten_thread_keeps_only_who_decided(project):
    pause = project.pause()
    project("approve", pause["id"])
    assert project("forget", pause["thread"], "--json").json["forgotten"] is True
    log = project("log", pause["run"]).out
    assert "ops approved" in log
    assert "order" not in log


def test_hidden_characters_are_spelt_out_in_full_wherever_a_call_shows(project):
    text = "x" * 5_000 + "\x1b[2J\u202e\u200b\U000e0041\x9b[bold]end"
    started = project("run", "support", calls(("write", {"path": "a", "text": text})))
    [pause] = project("inbox", "--json").json["items"]
    for shown in (started, project("inbox"), project("inbox", pause["id"]), project("log", pause["run"])):
        assert "x" * 5_000 + r"\u001b[2J\u202e\u200b\U000e0041\x9b[bold]end" in shown.out
        assert shown.out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("args", "status", "code"),
    [
        (["aprove"], 2, "usage"),
        (["run", "support"], 2, "usage"),
        (["run", "support", "hi", "--interupt"], 2, "usage"),
        (["chat", "support"], 2, "usage"),
        (["gateway"], 2, "usage"),
        (["runs", "--status", "stuck"], 2, "usage"),
        (["run", "suport", "hi"], 1, "not_found"),
        (["run", "support", "hi", "--interrupt-on", "refnud"], 1, "invalid"),
        (["run", "support", "hi", "--context", "[1"], 1, "invalid"),
        (["run", "support", "hi\udcff"], 1, "invalid"),
        (["run", "support", "hi", "--config", "missing.toml"], 1, "config"),
        (["approve", "%"], 1, "not_found"),
        (["approve", ""], 1, "not_found"),
        (["inbox", "--cursor", "x"], 1, "invalid"),
        (["inbox", "--db", "shop.py"], 1, "ledger"),
    ],
)
def test_an_error_is_one_json_value_with_its_status(project, args, status, code):
    result = project(*args, "--json")
    assert (result.status, result.json["error"]["code"]) == (status, code)


def test_what_a_tool_prints_stays_out_of_the_json(project):
    result = project.process("run", "support", "-", "--json", input=calls(("noisy", {})))
    assert result.json["status"] == "done"
    assert "from the tool" in result.err
    assert "from its child" in result.err


def test_after_a_kill_inside_a_tool_a_person_says_what_happened(project, effects):
    assert project.process("run", "support", calls(("crash", {}))).status == -signal.SIGKILL
    [run] = project("runs", "--json").json["items"]
    resumed = project("resume", run["id"])
    assert (resumed.status, "Outcome unknown" in resumed.out, "sayso approve" in resumed.out) == (
        3,
        True,
        False,
    )
    [pause] = project("inbox", "--json").json["items"]
    assert project("approve", pause["id"]).status == 1
    assert project.process("retry", pause["id"]).status == -signal.SIGKILL
    [again] = project("resume", run["id"], "--json").json["pauses"]
    assert project("respond", again["id"], "it went through").status == 0
    assert effects.names() == ["crash", "crash"]


def test_ctrl_c_lets_a_running_tool_finish_and_the_run_be_resumed(project, effects):
    with subprocess.Popen(
        [*COMMAND, "run", "support", calls(("slow", {})), "--json"], stdout=-1, stderr=-1
    ) as child:
        try:
            while not effects.all() and child.poll() is None:
                time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            hint = child.stderr.readline().decode()
        finally:
            (project.folder / "go").touch()
        assert json.load(child.stdout)["error"]["code"] == "interrupted"
    assert child.returncode == 130
    assert project(*hint.split()[-2:]).status == 0
    assert effects.names() == ["began", "finished"]


def test_a_piped_chat_reads_messages_and_keys_as_lines(project, effects):
    lines = ["\ufeffhello", "", REFUND, "yes", "E", "", "5", "c", REFUND, "a", REFUND]
    result = project.process("chat", "support", input="\r\n".join(lines))
    assert result.status == 3
    for shown in [
        "You said: hello",
        "not one of the choices",
        "refunded 5",
        "was aborted by ops",
        "sayso approve",
    ]:
        assert shown in result.out
    assert effects.all() == [("refund", {"order": "007", "amount": 5})]


def test_outside_a_terminal_all_that_serve_logs_is_json(project):
    command = [*COMMAND, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert list(json.loads(server.stdout.readline())) == ["url", "link"]
        finally:
            server.terminate()
        assert "started" in [json.loads(line).get("event") for line in server.stderr]


def test_reading_the_ledger_imports_neither_langchain_nor_langgraph(project):
    run = project.pause()["run"]
    script = f"""
import contextlib, sys
from sayso.cli import main
for args in (["--help"], ["inbox"], ["runs"], ["log", "{run}"]):
    try:
        main(args)
    except SystemExit as exit:
        assert not exit.code
slow = ("langchain", "langgraph", "rich.console", "shop")
sys.exit(" ".join(name for name in sys.modules if name.startswith(slow)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
