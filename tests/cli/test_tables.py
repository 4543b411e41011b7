"""Columns line up in a terminal, whatever script a name is in."""

import json

from tests.cli.project import calls

WIDE = "退款"


def test_backtest_counts_two_cells_for_a_wide_character(project):
    made = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in (WIDE * 2, "abcdefgh")]
    run = {"messages": [{"role": "assistant", "tool_calls": made}]}
    (project.folder / "runs.jsonl").write_text(json.dumps(run))
    printed = project("backtest", "--agent", "support", "runs.jsonl").out
    head, first, second = printed.partition("By tool")[2].splitlines()[:3]
    assert first.replace(WIDE * 2, "abcdefgh") == second.replace(WIDE * 2, "abcdefgh")
    assert len(f"By tool{head}") == len(first.replace(WIDE, "abcd"))


def test_check_does_too(project):
    project.add(f'[agents.bot]\ntools = ["wide:{WIDE}", "wide:abcd"]\n')
    (project.folder / "wide.py").write_text(f"def {WIDE}(): ...\ndef abcd(): ...\n")
    printed = project("check").out
    assert f"\n  {WIDE}  allow" in printed and "\n  abcd  allow" in printed


def test_lists_such_as_stats_do_too(project):
    for name in (WIDE, "abcd"):
        project("approve", project.pause(calls(("write", {"path": "a", "text": name})))["id"], "--by", name)
    rows = [row for row in project("stats").out.splitlines() if row.startswith((WIDE, "abcd"))]
    assert len(rows) == 2 and len({row.replace(WIDE, "abcd").index("1") for row in rows}) == 1
