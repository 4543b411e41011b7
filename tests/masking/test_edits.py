"""An edit may send masks back. The tool gets the real values, or the edit is refused."""

import pytest

import sayso
from tests.masking.vault import ARGS, KEY, leaks, paused, vault


@pytest.fixture
async def runtime(sqlite_db, effects):
    async with sayso.Runtime([vault(effects)], db=sqlite_db) as runtime:
        yield runtime


async def test_moved_items_a_mask_in_a_longer_text_and_a_new_value_reach_the_tool(runtime, effects):
    pause = await runtime.masked(await paused(runtime))
    shown = pause.shown.args
    changes = {"cards": shown["cards"][::-1], "memo": f"Please {shown['memo']}!", "password": "brand new"}
    previewed = await runtime.preview(pause.id, sayso.Edit(args=shown | changes))
    assert previewed.args == shown | changes
    await runtime.decide(pause.id, sayso.Edit(args=previewed.args, exact=True))
    run = await runtime.masked(await runtime.wait(pause.run))
    real = {"cards": ARGS["cards"][::-1], "memo": f"Please use {KEY} today!", "password": "brand new"}
    assert effects.all() == [("sign_in", ARGS | real)]
    assert "brand new" not in run.output.lower() and not leaks(run.output)


async def test_a_mask_whose_meaning_is_in_doubt_is_refused(runtime, effects):
    pause, other = [await runtime.masked(await paused(runtime)) for _ in range(2)]
    shown = pause.shown.args
    for change in [
        {"user": shown["password"]},
        {"password": other.shown.args["password"]},
        {"password": shown["password"][:-1]},
        {"password": shown["password"][3:]},
        {"password": shown["password"].upper()},
        {"pin": shown["pin"] + "1"},
    ]:
        with pytest.raises(sayso.Invalid) as refused:
            await runtime.decide(pause.id, sayso.Edit(args=shown | change))
        assert (refused.value.code, list(refused.value.fields)) == ("masked", list(change))
    assert effects.all() == []


@pytest.mark.parametrize(
    ("sensitive", "problem"),
    [
        ({"arguments": ["pasword"]}, 'Did you mean "password"'),
        ({"arguments": ["cards.numbr"]}, 'Did you mean "cards.number"'),
        ({"patterns": ["(?<=a)b"]}, "not a valid pattern"),
        ({"patterns": ["a*"]}, "matches an empty text"),
        ({"argument": ["pin"]}, 'Did you mean "arguments"'),
    ],
)
async def test_a_setting_that_cannot_work_is_an_error_at_load(sqlite_db, effects, sensitive, problem):
    with pytest.raises(sayso.ConfigError, match=problem):
        async with sayso.Runtime([vault(effects, sensitive=sensitive)], db=sqlite_db):
            pass


async def test_a_pattern_that_would_backtrack_for_ever_does_not(sqlite_db, effects):
    async with sayso.Runtime([vault(effects, sensitive={"patterns": "(a+)+b"})], db=sqlite_db) as runtime:
        pause = await runtime.masked(await paused(runtime, ARGS | {"memo": "a" * 5_000 + " aab"}))
    assert pause.shown.args["memo"].startswith("a" * 5_000 + " [masked:")
