"""An edit in the terminal shows what the tool will get, and an unknown outcome is put in true words."""

import pytest

from tests.cli.project import calls, ended

AIRLINE = """
from decimal import Decimal
from typing import Annotated
from pydantic import AfterValidator, BaseModel
import sayso, shop

class Passenger(BaseModel):
    name: Annotated[str, AfterValidator(str.title)]
    fare: Decimal
    insurance: bool = True

def book(passengers: list[Passenger]):
    shop._effect("book", passengers=[each.model_dump(mode="json") for each in passengers])

def wire():
    raise sayso.UnknownOutcome("The line dropped.")
"""
BOOK = calls(("book", {"passengers": []}))
TYPED = '[{"name": "ann", "fare": 99999999999999.99}]'
SHOWN = '[{"name": "Ann", "fare": "99999999999999.99", "insurance": true}]'
BOOKED = [("book", {"passengers": [{"name": "Ann", "fare": "99999999999999.99", "insurance": True}]})]


@pytest.fixture(autouse=True)
def _airline(project):
    (project.folder / "airline.py").write_text(AIRLINE)
    project.file.write_text(
        project.file.read_text()
        .replace('"shop:tools"', '"airline:book", "airline:wire"')
        .replace('"refund", "write"', '"book"')
    )


def test_the_prompt_shows_defaults_and_conversions_before_the_edit_is_confirmed(project, effects):
    child = project.terminal("run", "support", BOOK)
    child.expect("always allow")
    child.send("e")
    child.expect("passengers: ")
    child.sendline("\x15" + TYPED)
    child.expect_exact(SHOWN)
    child.expect("continue with this")
    child.send("c")
    assert (ended(child), effects.all()) == (0, BOOKED)


def test_sayso_edit_asks_at_a_terminal_if_the_tool_would_get_more_than_was_typed(project, effects):
    pause = project.pause(BOOK)["id"]
    for key, status, booked in [("b", 3, []), ("c", 0, BOOKED)]:
        child = project.terminal("edit", pause, f"passengers={TYPED}")
        child.expect_exact(SHOWN)
        child.expect("continue with this")
        child.send(key)
        assert (ended(child), effects.all()) == (status, booked)


def test_sayso_edit_in_a_script_prints_what_the_tool_gets(project, effects):
    command = "edit", project.pause(BOOK)["id"], f"passengers={TYPED}"
    assert (project(*command, "--dry-run").out, effects.all()) == (f"book(passengers={SHOWN})\n", [])
    assert SHOWN in project(*command).err
    assert effects.all() == BOOKED


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["reject"], "left the outcome of {} unknown"),
        (["respond", "ok"], "confirmed {} as done"),
        (["retry"], "approved a retry of {}"),
    ],
)
def test_a_decision_on_an_unknown_outcome_never_says_that_the_call_did_not_run(project, command, words):
    pause = project.pause(calls(("wire", {})), "--interrupt")
    pause = project("approve", pause["id"], "--json").json["pauses"][0]
    assert "makes it happen twice" in project("inbox", pause["id"]).out
    decided = project(command[0], pause["id"], *command[1:])
    log = project("log", pause["run"]).out
    late = project("respond", pause["id"], "late", "--by", "ann").err
    assert f"ops {words.format('it')}" in decided.err and f"ops {words.format('it')}" in log
    assert f"ops already {words.format('this call')}" in late
    assert not any(word in decided.err + log + late for word in ("rejected", "answered", "responded"))
