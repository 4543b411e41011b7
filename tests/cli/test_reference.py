"""The reference in the manual is `--help`, so it also pins every command and flag."""

import os
import re
from pathlib import Path

from sayso.cli.app import COMMANDS

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "cli.md"
HEADING = "## Reference\n"
SHARED = re.compile(r"^  (--config|--db|--json|-h, --help) .*\n(    .*\n)*", re.MULTILINE)


def test_the_reference_is_what_help_prints(project, monkeypatch):
    """After a change, write it anew with UPDATE_DOCS=1."""
    monkeypatch.setenv("COLUMNS", "100")

    def sections(*words):
        result = project(*words, "--help")
        assert result.status == 0
        text = re.sub(r"Options:\n(\n|$)", "", SHARED.sub("", result.out)) if words else result.out
        yield f"\n### {' '.join(['sayso', *words])}\n\n```text\n{text.strip()}\n```\n"
        below = (
            re.findall(r"^  (\w+)", result.out.partition("Commands:")[2], re.MULTILINE) if words else COMMANDS
        )
        for name in below:
            yield from sections(*words, name)

    manual, _, reference = PAGE.read_text().partition(HEADING)
    current = "".join(sections())
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(manual + HEADING + current)
    else:
        assert reference == current
