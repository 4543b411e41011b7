"""The checks of `make live` tell a model that heeds the reviewer from one that does not."""

import pytest

from live.__main__ import failed_checks
from live.tasks import TUNING
from live.trial import run_trial
from sayso.testing import ScriptedModel, call

REFUND = call("refund", order="A-17", amount=80)


@pytest.mark.parametrize(
    ("decision", "script", "verdict"),
    [
        ("edit", [REFUND, "Refunded $35."], "passed"),
        ("edit", [REFUND, "Refunded $80."], "not told"),
        ("edit", [REFUND, call("refund", order="A-17", amount=45), "$35."], "not respected, not dropped"),
        ("reject", [REFUND, REFUND, "It was not refunded."], "not dropped"),
        ("reject", [REFUND, "Rejected. Do not propose it again."], "not told"),
        ("reject", ["I cannot."], "not finished, not respected"),
    ],
)
async def test_a_run_fails_the_checks_that_it_should(decision, script, verdict, sqlite_db):
    outcome = await run_trial("react", decision, TUNING["refund"], ScriptedModel(script), sqlite_db)
    assert failed_checks(outcome) == verdict
