"""`sayso ledger verify`, `seal` and `entries`, as an auditor uses them."""

import json
import sqlite3
from contextlib import closing

import pytest

from sayso.ledger import seal_key, verification
from tests.cli.project import REFUND


@pytest.fixture
def sealed(project):
    """A file with the seal of a ledger that has one paused refund."""
    project("run", "support", REFUND)
    made = project("ledger", "seal")
    assert (made.status, f"Made the key {seal_key.default_file()}" in made.err) == (0, True)
    (file := project.folder / "seal.json").write_text(made.out)
    return file


def alter(project, statement):
    with closing(sqlite3.connect(project.folder / ".sayso" / "ledger.db")) as ledger, ledger:
        ledger.execute(statement)


def test_a_ledger_verifies_against_its_seal_until_it_is_altered(project, sealed):
    assert len(sealed.read_bytes()) < 1_000
    assert seal_key.default_file().stat().st_mode & 0o077 == 0
    intact = project("ledger", "verify", "--against", "seal.json")
    assert intact.status == project("ledger", "verify", "--against", "seal.json", "--strict").status == 0
    assert "Nothing that was on record" in intact.out and "the expected key" in intact.out

    alter(project, "UPDATE sayso_pauses SET shown = replace(shown, '20', '2')")

    altered = project("ledger", "verify")
    assert (altered.status, "was changed, in: shown" in altered.out) == (1, True)
    result = project("ledger", "verify", "--against", "seal.json", "--json")
    assert (result.status, result.json["ok"], result.json["findings"][0]["kind"]) == (1, False, "changed")
    refused = project("ledger", "seal")
    assert (refused.status, refused.out, "--force" in refused.err) == (1, "", True)
    assert project("ledger", "seal", "--force").json["findings"] == 1
    assert project("ledger", "verify").status == 1


def test_a_seal_is_read_as_people_save_it_or_refused_by_name(project, sealed):
    text = sealed.read_text()
    for saved in (text.replace("\n", "\r\n") + "\r\n", json.dumps(json.loads(text), sort_keys=True)):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
            sealed.write_bytes(saved.encode(encoding))
            assert project("ledger", "verify", "--against", "seal.json").status == 0
    for saved, cause in (
        (b"", "it is empty"),
        (text[:100].encode(), "Invalid JSON"),
        (b"[" * 50_000, "Invalid JSON"),
        (b"\xc3\x28 text", "is not UTF-8"),
        (b" " * 200_000, "over the limit"),
        (text.replace('"sayso_seal": 1', '"sayso_seal": 2').encode(), "sayso_seal"),
        (text.replace('"threads": 1', '"threads": 2').encode(), "does not match its signature"),
    ):
        sealed.write_bytes(saved)
        refused = project("ledger", "verify", "--against", "seal.json")
        assert refused.status != 0 and "seal.json" in refused.err and cause in refused.err, refused
    assert "There is no seal at" in project("ledger", "verify", "--against", "missing.json").err


def test_the_signer_is_checked_or_said_to_be_unknown(project, sealed, monkeypatch):
    signer, verify = json.loads(sealed.read_text())["signer"], ("ledger", "verify", "--against", "seal.json")
    seal_key.default_file().unlink()
    assert "is not known here" in project(*verify).out
    assert "the expected key" in project(*verify, "--signer", signer.upper()).out

    monkeypatch.setenv("SAYSO_SEAL_KEY", "other.key")
    assert "There is no key at other.key" in project("ledger", "seal").err
    assert "not an Ed25519 private key" in project("ledger", "seal", "--key", "seal.json").err
    seal_key.create(project.folder / "other.key")
    sealed.write_text(project("ledger", "seal").out)
    forged = project(*verify, "--signer", signer)
    assert (forged.status, "Do not rely on it" in forged.err) == (1, True)


def test_every_erasure_since_the_seal_is_listed_even_beside_findings(project, sealed, monkeypatch):
    monkeypatch.setattr(verification, "LISTED", 1)
    project("run", "support", REFUND)  # this thread is newer than the seal
    threads = [run["thread"] for run in project("runs", "--json").json["items"]]
    for thread in threads:
        project("forget", thread, "--by", "ann")
    alter(project, "UPDATE sayso_runs SET started_by = 'eve'")

    verify = "ledger", "verify", "--against", "seal.json"
    listed = project(*verify, "--json").json["removals"]
    assert [(each["thread"], each["kind"], each["by"]) for each in listed] == [
        (thread, "erased", "ann") for thread in threads
    ]
    assert project(*verify).out.count(' by "ann".') == 2


def test_a_thread_that_was_pruned_since_the_seal_is_named_and_keeps_a_tombstone(project, sealed):
    (run,) = project("runs", "--json").json["items"]
    (agent,) = project("check", "--json").json["agents"]
    assert f'policy="{agent["policy"]}"' in project("ledger", "entries", run["thread"][:8]).out
    project("abort", run["id"])
    assert project("ledger", "prune", "--older-than", "0.001s", "--by", "ann", "--json").json["threads"] == 1

    result = project("ledger", "verify", "--against", "seal.json")
    assert (result.status, f"Thread {run['thread']} was pruned at" in result.out) == (0, True)
    assert result.out.startswith("Warning: since the seal, someone has erased or pruned 1 thread.")
    assert project("ledger", "verify", "--against", "seal.json", "--strict").status == 1
    assert 'pruned by="ann"' in project("ledger", "entries", run["thread"]).out
    assert "sealed by=" in project("ledger", "entries").out
