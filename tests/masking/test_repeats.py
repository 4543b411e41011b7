"""A secret is masked wherever it is repeated, also when it is escaped or cut short."""

import json
from urllib.parse import urlencode

import pytest

import sayso
from sayso.masking.secrets import MASK, Secrets
from sayso.testing import ScriptedModel, call
from tests.masking.vault import PASSWORD, leaks
from tests.server.harness import Site


async def output_of(db, result, password=""):
    """What people see of a run in which the model repeats this result of a tool."""

    def look_up(password: str):
        """Find a user."""
        return result

    model = ScriptedModel(
        lambda said: said[-1].text if said[-1].type == "tool" else call("look_up", password=password)
    )
    policy = sayso.Policy(sensitive={"arguments": "password"})
    async with sayso.Runtime(
        [sayso.Agent("shop", model=model, tools=[look_up], policy=policy)], db=db
    ) as runtime:
        run = await runtime.wait((await runtime.start("shop", "Go")).id)
        assert "horse" in run.output
        return (await runtime.masked(run)).output


@pytest.mark.parametrize("form", [dict, json.dumps])
async def test_a_value_that_only_a_result_names_is_masked_when_the_model_repeats_it(sqlite_db, form):
    output = await output_of(sqlite_db, form({"user": "ann", "password": PASSWORD}))
    assert "ann" in output and not leaks(output)


async def test_a_value_is_masked_in_a_form_and_where_it_was_cut_with_no_sign(sqlite_db):
    password = f"it's a {PASSWORD} " * 3
    spilt = f"{urlencode({'p': password})} and {password[:40]} and {password[:20]}…"
    assert (await output_of(sqlite_db, spilt, password)).count("[masked:") == 3


async def test_a_match_is_masked_where_a_title_cuts_an_external_callers_request(sqlite_db):
    policy = sayso.Policy(sensitive={"patterns": r"\d{16}"})
    async with Site.open(sayso.Runtime([sayso.ExternalAgent("bot", policy=policy)], db=sqlite_db)) as site:
        new = {"agent": "bot", "name": "ls", "args": {}, "request": "x" * 185 + "4111111111111111"}
        (await site["caller"].post("/api/calls", json=new)).raise_for_status()
        [thread] = (await site["auditor"].read("/api/threads"))["items"]
    assert thread["title"].startswith("x" * 185 + "[masked:")


@pytest.mark.parametrize("others", [0, 600])
def test_values_that_begin_alike_are_each_masked_whole_among_few_or_many(others):
    values = [
        "abcdefgh",
        "abcdefghij12",
        "123",
        "z" * 5_000,
        *(f"{n} others" for n in range(1_000, 1_000 + others)),
    ]
    hidden = Secrets().with_values(values).hide(f"abcdefghij! abcdefghij12! abcdefgX 123 1234 {'z' * 5_000}!")
    assert MASK.sub("#", hidden) == "#ij! #! abcdefgX # 1234 #!"
