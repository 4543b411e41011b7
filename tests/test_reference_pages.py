"""The reference pages that are written by hand keep up with the code."""

import re
from pathlib import Path
from typing import get_args

import pytest

from sayso import limits
from sayso.config import schema
from sayso.policy import Rule
from sayso.policy.prices import Price
from sayso.policy.rule import Escalate
from sayso.policy.sensitive import Sensitive
from sayso.policy.settings import Budget, PolicySettings
from sayso.records import CallKind, CallStatus, PauseStatus, RunStatus
from sayso.server.settings import Provider, Settings
from sayso.slack import Slack

ROOT = Path(__file__).parents[1]
TABLES = {
    "`[agents.NAME.policy]`": PolicySettings,
    "each of its `rules`": Rule,
    "its `budget`": Budget,
    "each of its `prices`": Price,
    "its [`sensitive`]": Sensitive,
    "a rule's [`escalate`]": Escalate,
    "`[mcp.NAME]`": schema.McpTable,
    "`[gateway]`": schema.GatewayTable,
    "`[notify.slack]`": Slack,
    "`[server]`": Settings,
    "`[server.oidc]`": Provider,
}
LIMITS = {
    "The message that starts a run": limits.INPUT_SIZE,
    "The arguments of one tool call": limits.ARGS_SIZE,
    "A tool's result": limits.RESULT_SIZE,
    "A conversation's [context]": limits.CONTEXT_SIZE,
    "A decision's": limits.NOTE_SIZE,
    "The name of a person": limits.NAME_SIZE,
    "The text that you search for": limits.SEARCH_SIZE,
    "Lists and objects": limits.DEPTH,
    "An integer": limits.DIGITS,
    "The file of a [seal]": limits.SEAL_SIZE,
    "Tool calls in one reply": limits.CALLS_PER_REPLY,
    "Pauses that are decided together": limits.PAUSES_AT_ONCE,
    "Levels of agents": limits.WORKER_DEPTH,
}


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


def row(name, start):
    [line] = [line for line in page(name).splitlines() if line.startswith(f"| {start}")]
    return line.strip("| ").split(" | ")


def code_words(text):
    """The names in code type. That of a table, such as `[agents.NAME]`, counts as its key."""
    return set(re.findall(r"`\[?(\w+)[^`]*`", text))


@pytest.mark.parametrize("table", TABLES)
def test_config_lists_exactly_the_keys_of_a_table(table):
    assert code_words(row("config.md", table)[-1]) == set(TABLES[table].model_fields)


@pytest.mark.parametrize(
    "table", [schema.TopLevel, schema.AgentTable, schema.ExternalAgentTable, schema.NotifyTable]
)
def test_config_names_every_other_key(table):
    prose = re.sub(r"^```.*?^```", "", page("config.md"), flags=re.DOTALL | re.MULTILINE)
    assert set(table.model_fields) - code_words(prose) == set()


def test_config_names_exactly_the_variables_that_the_source_has():
    source = "".join(file.read_text() for file in ROOT.glob("src/sayso/**/*.py"))
    assert set(re.findall(r"SAYSO_\w+", page("config.md"))) == set(re.findall(r"SAYSO_\w+", source))


@pytest.mark.parametrize("what", LIMITS)
def test_limits_has_the_figure_that_is_enforced(what):
    assert row("limits.md", what)[1].split()[0] == f"{LIMITS[what]:,}"


def test_the_glossary_explains_every_status_and_kind_of_call():
    words = {word for each in (RunStatus, CallStatus, PauseStatus, CallKind) for word in get_args(each)}
    assert words - code_words(page("glossary.md")) == set()
