"""A policy that cannot work as written is refused at load, with the place and the way out."""

import subprocess
import sys
from datetime import timedelta

import pytest

from sayso import ConfigError, Policy, Rule
from sayso.records import ToolInfo

REFUND = ToolInfo(name="refund", schema={"type": "object", "properties": {"order_id": {}, "amount": {}}})
DELETE = ToolInfo(name="delete_file", server="files")


@pytest.mark.parametrize(
    ("table", "field", "says"),
    [
        ({"aks": []}, "aks", 'Did you mean "ask"?'),
        ({"default": "block"}, "default", "'allow', 'ask' or 'deny'"),
        ({"ask": 3}, "ask", "should be a list"),
        ({"ask": [" "]}, "ask.0", "at least 1 character"),
        ({"rules": Rule("refund")}, "rules", "should be a list"),
        ({"repeats": 1}, "repeats", "2"),
        ({"max_steps": True}, "max_steps", "integer"),
        ({"budget": 5}, "budget", "table"),
        ({"budget": {}}, "budget", "tokens, usd or both"),
        ({"budget": {"token": 5}}, "budget.token", 'Did you mean "tokens"?'),
        ({"budget": {"usd": float("nan")}}, "budget.usd", "finite"),
        ({"prices": {"m": {"input": 1}}}, "prices.m.output", "required"),
        ({"breakpoints": [lambda call: None]}, "breakpoints.0", "(call, state)"),
        ({"rules": [{}, {"wen": "true"}]}, "rules.1.wen", 'Did you mean "when"?'),
        ({"rules": [{"when": "args.a >"}]}, "rules.0.when", " | args.a >\n | ........^"),
        ({"rules": [{"when": "args.a > 1 and true"}]}, "rules.0.when", "&& for and"),
        ({"rules": [{"when": "amount > 1"}]}, "rules.0.when", "args.amount"),
        ({"rules": [{"when": "size(args)"}]}, "rules.0.when", "not true or false"),
        ({"rules": [{"when": ""}]}, "rules.0.when", "Syntax error"),
        ({"rules": [{"when": True}]}, "rules.0.when", "CEL in a string"),
        ({"rules": [{"when": "(" * 5000}]}, "rules.0.when", ""),
        ({"rules": [{"when": "usage.token > 1"}]}, "rules.0.when", 'Did you mean "tokens"?'),
        ({"rules": [{"when": "facts.total > 1"}]}, "rules.0.when", "Give it a facts function"),
        ({"rules": [{"facts": "shop:order_facts"}]}, "rules.0.facts", "function"),
        ({"rules": [{"then": "deny", "reviewers": ["ops"]}]}, "rules.0.reviewers", "no effect"),
        ({"rules": [{"expires_after": "soon"}]}, "rules.0.expires_after", '"15m"'),
        ({"rules": [{"expires_after": "1 month"}]}, "rules.0.expires_after", '"15m"'),
        ({"rules": [{"expires_after": "0s"}]}, "rules.0.expires_after", "more than 0"),
        ({"rules": [{"expires_after": "9" * 400 + "d"}]}, "rules.0.expires_after", "at most"),
    ],
)
def test_a_bad_setting_is_named_by_its_path(table, field, says):
    with pytest.raises(ConfigError) as raised:
        Policy(**table)
    assert says in raised.value.fields[field]
    assert field in raised.value.message


@pytest.mark.parametrize("given", ["90m", "1h30m", " 1.5 Hours ", "1 hr 30 min", 5400, timedelta(minutes=90)])
def test_a_duration_is_read_as_people_write_it(given):
    assert Rule(expires_after=given).expires_after == timedelta(minutes=90)


@pytest.mark.parametrize(
    ("table", "field", "says"),
    [
        ({"ask": ["delete_flie"]}, "ask", 'no tool matches "delete_flie". Did you mean "delete_file"?'),
        ({"deny": ["Refund"]}, "deny", 'Did you mean "refund"?'),
        ({"deny": ["file:delete_file"]}, "deny", 'Did you mean "files:delete_file"?'),
        ({"ask": ["remove_*"]}, "ask", 'no tool matches "remove_*"'),
        ({"allow": ["delete_file"]}, "allow", "that worker's own policy"),
        ({"idempotent": ["delete_file"]}, "idempotent", "that worker's own policy"),
        ({"rules": [{"tool": "refnd"}]}, "rules.0.tool", 'Did you mean "refund"?'),
        ({"rules": [Rule("refund", when="args.amuont > 1")]}, "rules.0.when", 'Did you mean "amount"?'),
        ({"rules": [Rule("refund", facts=lambda order: {})]}, "rules.0.facts", 'Did you mean "order_id"?'),
    ],
)
def test_a_name_that_matches_nothing_is_refused_with_the_nearest(table, field, says):
    with pytest.raises(ConfigError) as raised:
        Policy(**table).verify([REFUND], below=[DELETE])
    assert says in raised.value.fields[f"policy.{field}"]


def test_names_of_workers_tools_and_of_real_arguments_are_accepted():
    rule = Rule("refund", facts=lambda order_id, call: {}, when="args.amount > args.size() && 'args.x' != ''")
    policy = Policy(ask=["files:delete_*"], deny=["delete_file"], allow=["*"], rules=[rule])
    assert policy.verify([REFUND], below=[DELETE]) is None


def test_a_policy_with_no_condition_or_price_imports_neither_library():
    script = (
        "import sys, sayso; sayso.Policy(ask=['a'], repeats=3).check('a');"
        "print([m for m in ('cel_expr_python', 'genai_prices', 'langchain_core') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
