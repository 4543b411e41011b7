"""The hook under real clients. `make coding-agents` runs all three, and otherwise only the quickest runs."""

import json
import os

import pytest

from tests.hooks.real_clients import CLIENTS, REQUEST, working
from tests.hooks.workplace import FILES, Workplace

COMMANDS = ["touch allowed", "touch denied", "touch proposed", "touch rejected"]


@pytest.fixture(params=os.environ.get("SAYSO_CLIENTS", "claude-code").split())
def name(request):
    return request.param


@pytest.fixture
def place(tmp_path, name):
    with Workplace(tmp_path) as place:
        place.add_hook(name)
        CLIENTS[name].trust(place)
        yield place


def made(place):
    return sorted(each.name for each in place.folder.iterdir() if "." not in each.name)


def test_one_command_is_allowed_one_denied_one_edited_and_one_rejected(place, name):
    (place.folder / FILES[name]).unlink()
    place.install(name)
    [hook] = [each for each in json.loads(place.sayso("check", "--json"))["hooks"] if each["installed"]]
    assert (hook["client"], hook["problems"]) == (name, [])
    with working(place, CLIENTS[name], COMMANDS) as heard:
        args = place.pause("touch proposed")["call"]["args"]
        place.decide("touch proposed", type="edit", args=args | {"command": "touch edited"})
        place.decide("touch rejected", type="reject", message="Three files are enough.")

    assert made(place) == ["allowed", "edited"]
    _, denied, _, rejected, conversation = heard
    assert "That file is off limits" in denied
    assert "Three files are enough" in rejected
    assert "touch edited" in conversation.partition("A reviewer changed this call")[2][:300]
    assert [
        (call["proposed"]["args"]["command"], call["args"]["command"], call["status"])
        for call in place.record(REQUEST)
    ] == [
        ("touch allowed", "touch allowed", "done"),
        ("touch denied", "touch denied", "denied"),
        ("touch proposed", "touch edited", "done"),
        ("touch rejected", "touch rejected", "rejected"),
    ]
    assert place.inbox() == []


def test_every_command_is_denied_when_no_server_can_be_started(place, name):
    (place.folder / ".sayso").write_text("This file is where the ledger's folder should be.")
    with working(place, CLIENTS[name], COMMANDS) as heard:
        pass
    assert made(place) == []
    assert ["No server could be started" in result for result in heard[:-1]] == [True] * 4


def test_a_command_is_denied_when_the_hooks_python_is_gone(place, name):
    file = place.folder / FILES[name]
    file.write_text(file.read_text().replace(" -E -P ", "-gone -E -P "))
    CLIENTS[name].trust(place)
    with working(place, CLIENTS[name], COMMANDS[:1]) as heard:
        pass
    assert made(place) == []
    assert "The hook of sayso could not run" in heard[0]


def test_a_command_is_denied_although_the_shell_prints_as_it_starts(place, name):
    (place.home / "greeting").write_text("echo Good morning")
    place.env["BASH_ENV"] = str(place.home / "greeting")
    place.file.unlink()  # the quickest way to a denial, since no server starts
    with working(place, CLIENTS[name], COMMANDS[:1]) as heard:
        pass
    assert made(place) == []
    assert "Good morning" in heard[0] or "could not check this call" in heard[0]
