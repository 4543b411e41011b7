"""Every name, flag, route and field that a release had is still there.

Each release has a file here with one promise to a line. The snapshots say what is there today, and their own tests
keep them true. A snapshot can be written anew, but these files never change.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SNAPSHOTS = ["tests/surface.txt", "tests/server/surface.txt", "docs/reference/cli.md"]


def promises(python, http, reference):
    """Cut the three snapshots into lines that a later addition leaves as they are."""
    yield from python.splitlines()
    for line in http.splitlines():
        if route := re.fullmatch(r"(\w+ \S+) \((.*)\) -> (.*)", line):
            name, parameters, statuses = route.groups()
            yield from (f"{name} {each}" for each in f"{parameters} {statuses}".split())
        else:
            name, *fields = line.split()
            yield from (f"{name} {each}" for each in fields)
    for command, text in re.findall(r"^### (sayso.*)\n\n```text\n((?s:.*?))```", reference, re.MULTILINE):
        yield command
        for flags in re.findall(r"^  ((?:-\w, )?--[\w-]+)", text, re.MULTILINE):
            yield from (f"{command} {flag}" for flag in flags.split(", "))


def current():
    return set(promises(*((ROOT / each).read_text() for each in SNAPSHOTS)))


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.txt")), ids=lambda file: file.stem)
def test_nothing_that_a_release_had_is_gone(release):
    assert set(release.read_text().splitlines()) - current() == set()
