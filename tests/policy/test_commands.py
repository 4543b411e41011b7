"""`sayso check` and `sayso backtest`."""

import io
import json

import pytest

from sayso import Gate, Policy
from sayso.hooks.starter import starter
from tests.policy.test_backtest import line, step

SHOP = """
from sayso.testing import ScriptedModel, call

model = ScriptedModel([call("refund", order="a"), "Done"])
def find_order(order: str): ...
def refund(order: str): ...
def wipe(): ...
def order_facts(order: str): return {"total": 500}
def after_hours(call, state): ...
"""
SETTINGS = """
model = { import = "shop:model" }

[agents.support]
tools = ["shop:find_order", "shop:refund", "shop:wipe"]

[agents.support.policy]
deny = ["wipe"]
budget = { tokens = 2000 }
breakpoints = ["shop:after_hours"]

[[agents.support.policy.rules]]
tool = "refund"
facts = "shop:order_facts"
when = "facts.total > 100"
reviewers = ["finance"]
approvals = 2
expires_after = "90m"

[agents.boss]
template = "meta"
workers = ["support"]
policy = { ask = ["find_order"] }
"""


@pytest.fixture
def sayso(project, monkeypatch):
    (project.folder / "shop.py").write_text(SHOP)
    project.file.write_text(SETTINGS)

    def sayso(*args, input=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(input)))
        return project(*args)

    return sayso


def test_check_explains_each_tool_and_leaves_no_ledger_behind(sayso, tmp_path):
    done = sayso("check")
    assert done.status == 0
    support, under_boss = " ".join(done.out.split()).split("boss > support")
    for said in (
        "find_order allow The policy allows by default.",
        "refund ask When facts.total > 100 (facts from order_facts; 2 approvals from finance; expires after 1h30m)",
        'wipe deny "wipe" is on the policy\'s deny list.',
        "pauses at 2,000 tokens, or when after_hours says so.",
    ):
        assert said in support
    assert "find_order ask" in under_boss
    assert not (tmp_path / ".sayso").exists()


def test_check_warns_of_a_paused_run_that_could_not_go_on_and_backtest_reads_it(sayso, tmp_path):
    run = sayso("run", "support", "Refund it", "--json").json
    (tmp_path / "sayso.toml").write_text(
        SETTINGS.replace("[agents.support]", '[agents.support]\ntemplate = "planner-executor"')
    )
    checked = sayso("check", "--json").json
    assert [warning["run"] for warning in checked["warnings"]] == [run["id"]]
    assert [tool["then"] for tool in checked["agents"][0]["tools"]] == ["allow", "allow", "deny"]

    report = sayso("backtest", "--agent", "support", "--json").json
    assert (report["runs"], report["calls"]) == (1, 1)


def test_check_points_at_the_spot_in_a_bad_condition(sayso, tmp_path):
    (tmp_path / "sayso.toml").write_text(SETTINGS.replace("> 100", "> > 100"))
    done = sayso("check")
    assert done.status == 1
    assert "sayso.toml: agents.support.policy.rules.0.when: line 1, column 15" in done.err


def test_backtest_needs_no_model_or_tools_and_keeps_recorded_text_harmless(sayso, tmp_path):
    (tmp_path / "sayso.toml").write_text('[agents.airline.policy]\nask = ["pay*"]\ndeny = ["wipe"]')
    recorded = line(*step("pay\x1b[2J"), *step("wipe")) + line(*step("read"))
    (tmp_path / "runs.jsonl").write_bytes(recorded)
    report = sayso("backtest", "runs.jsonl", "--agent", "airline", "--json").json
    assert [report[key] for key in ("runs", "runs_paused", "calls", "pauses", "denied")] == [2, 1, 3, 1, 1]
    shown = sayso("backtest", "-", "--agent", "airline", input=recorded).out
    assert "line 1: pay\\x1b[2J({})" in shown
    assert "\x1b" not in shown


def test_backtest_refuses_a_misspelt_policy_table_rather_than_trying_none(sayso, tmp_path):
    (tmp_path / "sayso.toml").write_text('[agents.airline.polcy]\nask = ["pay"]')
    done = sayso("backtest", "-", "--agent", "airline", input=line(*step("pay")))
    assert (done.status, 'Did you mean "policy"?' in done.err) == (1, True)


@pytest.mark.parametrize(("file", "says"), [("gone.jsonl", "cannot be read"), ("-", "stdin holds no runs")])
def test_backtest_refuses_what_it_cannot_try(sayso, tmp_path, file, says):
    (tmp_path / "sayso.toml").write_text("[agents.airline.policy]\nrepeats = 3")
    done = sayso("backtest", file, "--agent", "airline", input=b"\n")
    assert (done.status, says in done.err) == (1, True)


def test_commands_and_paths_are_explained_and_backtested_from_the_folder_of_the_settings(sayso, project):
    (project.folder / "coding.py").write_text("def shell(command: str): ...\ndef write(path: str): ...\n")
    project.file.write_text("""
        model = { import = "shop:model" }
        [agents.coder]
        tools = ["coding:shell", "coding:write"]
        [agents.coder.policy]
        default = "ask"
        rules = [
            { commands = ["ls *", "!ls -R *"], then = "allow" },
            { tool = "write", paths = "src/**", then = "allow" },
        ]
    """)
    said = " ".join(sayso("check").out.split())
    assert 'shell allow When each command matches "ls *" but not "ls -R *" ask Otherwise:' in said
    assert 'write allow When each path matches "src/**" ask Otherwise:' in said

    calls = [("shell", {"command": "ls"}), ("shell", {"command": "ls; make"})]
    calls += [("write", {"path": str(project.folder / name)}) for name in ("src/a", "src/../a")]
    runs = line(*(message for name, args in calls for message in step(name, args=json.dumps(args))))
    report = sayso("backtest", "-", "--agent", "coder", "--json", input=runs).json
    assert (report["calls"], report["pauses"]) == (4, 2)
    assert '"make"' in report["examples"][0]["reasons"][0]["message"]


def test_check_shows_each_rule_of_an_external_agent_once(sayso, project):
    project.file.write_text(starter("coder"))
    done = sayso("check")
    said = " ".join(done.out.split())
    assert done.status == 0
    assert said.count("deny Any tool When any path matches") == said.count('"git log *"') == 1
    assert "allow Bash, run_shell_command When each command matches" in said
    assert "ask Any other tool Otherwise: The policy asks by default." in said


def test_backtest_tries_the_starter_policy_on_an_external_agents_ledger(sayso, project):
    project.file.write_text(starter("coder"))
    with Gate("coder", policy=Policy(), db=project.folder / ".sayso/ledger.db") as gate:

        @gate.tool
        def Bash(command: str) -> str:
            return "done"

        for command in ("git status", "ls && make", "cat ~/.local/share/sayso/consoles/a.token"):
            Bash(command)
    report = sayso("backtest", "--agent", "coder", "--json").json
    assert (report["calls"], report["pauses"], report["denied"]) == (3, 1, 1)
