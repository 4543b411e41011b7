"""What an auditor reads and exports on the command line, with no server."""

import csv
import json
import re
import zipfile

import pytest

from sayso.errors import LedgerError
from tests.cli.project import REFUND

TWO_APPROVALS = '\n[[agents.support.policy.rules]]\ntool = "refund"\nthen = "ask"\napprovals = 2\n'


@pytest.fixture
def edited(project):
    """The first pause of a refund of 20, which two people edited before a third approved it."""
    project.add(TWO_APPROVALS)
    first = project.pause()
    for by, *words in (("A", "edit", "amount=2000"), ("B", "edit", "amount=1500"), ("C", "approve")):
        [pause] = project("inbox", "--json").json["items"]
        project(words[0], pause["id"], *words[1:], "--by", by)
    return first


def decisions(log):
    return re.findall(r"^   \d{4}-\d\d-\d\d [\d:]{8} \S+  (.*)", log, re.MULTILINE)


def test_the_log_and_the_export_have_two_edits_and_an_approval(project, edited):
    log = project("log", edited["run"]).out
    assert decisions(log) == [
        "A edited: amount: 20.0 → 2000.0",
        "B edited: amount: 2000.0 → 1500.0",
        "C approved",
    ]
    for entry in (project("log", edited["run"], "--json").json["items"][0], project("export").json):
        assert [vote["by"] for pause in entry["pauses"] for vote in pause["decisions"]] == ["A", "B", "C"]

    assert project("export", "-o", "calls.CSV").out == "Exported 1 call to calls.CSV.\n"
    [row] = csv.DictReader((project.folder / "calls.CSV").read_text("utf-8-sig").splitlines())
    assert row["edits"] == "A changed amount: 20.0 → 2000.0; B changed amount: 2000.0 → 1500.0"
    assert (
        project("export", "--decision", "edit", "--decided-by", "b", "--since", "7d").json["run"]
        == edited["run"]
    )
    assert project("export", "runs", "--decision", "reject").out == ""
    summary = project("export", "runs", "-o", "runs.xlsx", "--json").json
    assert summary == {"file": "runs.xlsx", "format": "xlsx", "runs": 1}
    with zipfile.ZipFile(project.folder / "runs.xlsx") as book:
        assert edited["run"].encode() in book.read("xl/worksheets/sheet1.xml")


def test_the_log_of_an_erased_thread_says_when_and_by_whom_and_invents_nothing(project, edited):
    project("forget", edited["thread"], "--by", "dpo")
    log = project("log", edited["run"]).out
    assert re.search(r"This thread was erased by dpo on \d{4}-\d\d-\d\d [\d:]{8} \S+\.", log)
    assert decisions(log) == ["A edited", "B edited", "C approved"]
    assert not re.search(r"null|→|\(\)", log + project("inbox", edited["id"]).out)


def test_an_abort_takes_a_note(project):
    run = project.pause()["run"]
    assert project("abort", run, "--note", "A duplicate.").status == 4
    assert "was not recorded" in project("abort", run, "--note", "Another.").err
    assert re.search(r'ops aborted it on .*\. Note: "A duplicate."', project("log", run).out)
    assert json.loads(project("export", "runs").out)["abort_note"] == "A duplicate."


def test_an_export_that_fails_names_the_cause_and_leaves_an_older_file_alone(project, monkeypatch):
    assert "There is no ledger at" in project("export", "--db", "mistyped.db").err
    project.pause()
    assert "No such file or directory" in project("export", "-o", "missing/calls.csv").err
    assert "--format" in project("export", "-o", "calls.xls").err
    assert "--output" in project("export", "--json").json["error"]["message"]

    def unreachable(*_):
        raise LedgerError("The ledger is gone.")

    monkeypatch.setattr("sayso.export.entries.call_entry", unreachable)
    (older := project.folder / "calls.csv").write_text("older")
    assert project("export", "-o", "calls.csv").status == 1
    assert older.read_text() == "older" and not list(project.folder.glob(".*.part"))


def test_a_token_whose_name_differs_from_an_owner_in_letter_case_gets_a_warning(project):
    project.pause(REFUND, "--by", "Émile")
    assert "Warning" not in project("token", "create", "billing").err
    assert "Warning" not in project("token", "create", "Émile").err
    for name, known in (("émile", "Émile"), ("Billing", "billing")):
        created = project("token", "create", name)
        assert created.status == 0 and f'already knows "{known}"' in created.err
    assert re.search(r"\d\d:\d\d:\d\d \S+ +never", project("token", "list").out)
