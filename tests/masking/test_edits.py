"""An edit may send masks back. The tool gets the real values, or the edit is refused."""

from typing import Annotated

import pytest
from pydantic import AfterValidator

import sayso
from sayso.masking.secrets import MASK
from sayso.testing import ScriptedModel, call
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


async def test_a_text_that_only_looks_like_a_mask_stays_as_it_is(sqlite_db, effects):
    memo = "It says [masked:0123abcd], or [masked]."
    for sensitive in (None, {"arguments": "password"}):
        async with sayso.Runtime([vault(effects, sensitive=sensitive)], db=sqlite_db) as runtime:
            pause = await runtime.masked(await paused(runtime, ARGS | {"memo": memo}))
            await runtime.decide(pause.id, sayso.Edit(args=pause.shown.args | {"memo": f"{memo} Really."}))
            await runtime.wait(pause.run)
    assert effects.all() == [("sign_in", ARGS | {"memo": f"{memo} Really."})] * 2


async def test_a_mask_that_the_model_has_copied_into_a_call_never_turns_into_its_value(sqlite_db):
    sent = []

    def send(token: str, body: str) -> None:
        """Send a text."""
        sent.append((token, body))

    model = ScriptedModel(
        lambda said: call("send", token=KEY, body=said[-1].text) if said[-1].type == "human" else "Done."
    )
    policy = sayso.Policy(ask=["send"], sensitive={"arguments": "token"})
    async with sayso.Runtime(
        [sayso.Agent("shop", model=model, tools=[send], policy=policy)], db=sqlite_db
    ) as runtime:

        async def ask(body, thread=None):
            run = await runtime.start("shop", body, thread=thread, if_paused="abort")
            return await runtime.masked((await runtime.wait(run.id)).pauses[0])

        first = await ask("Hello")
        mask = first.shown.args["token"]
        both = await ask(f"{KEY} and {mask}", first.thread)
        with pytest.raises(sayso.Invalid, match="could mean more than one value"):
            await runtime.decide(both.id, sayso.Edit(args=both.shown.args))
        copied = await ask(mask, first.thread)
        await runtime.decide(copied.id, sayso.Edit(args=copied.shown.args))
        await runtime.wait(copied.run)
    assert sent == [(KEY, mask)]


async def test_a_preview_reveals_no_value_that_the_tool_converts_or_quotes(sqlite_db):
    def digits(text):
        if len(text) > 6:
            raise ValueError(f"{text} is too long")
        return text.replace("-", "")

    def pay(card: Annotated[str, AfterValidator(digits)]) -> None:
        """Charge a card."""

    policy = sayso.Policy(ask=["pay"], sensitive={"arguments": "card"})
    agent = sayso.Agent("shop", model=ScriptedModel([call("pay", card="4111")]), tools=[pay], policy=policy)
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        pause = await runtime.masked(await paused(runtime))
        mask = pause.shown.args["card"]

        async def preview(card):
            return (await runtime.preview(pause.id, sayso.Edit(args={"card": card}))).args["card"]

        assert (await preview("55-00"), await preview(f"{mask}-")) == ("5500", mask)
        for added, problem in [("-1", "the tool has changed or copied"), ("0000", "is too long")]:
            with pytest.raises(sayso.Invalid, match=problem) as refused:
                await preview(mask + added)
            assert "4111" not in MASK.sub("", refused.value.message)


async def test_a_second_reviewer_can_agree_with_an_answer_that_has_a_mask(sqlite_db, effects):
    async with sayso.Runtime([vault(effects, approvals=2)], db=sqlite_db) as runtime:
        pause = await paused(runtime)
        seen = await runtime.masked(
            await runtime.decide(pause.id, sayso.Respond(result=f"Use {KEY}"), by="ann")
        )
        assert not leaks(seen.decisions[0].result)
        decided = await runtime.decide(pause.id, sayso.Respond(result=seen.decisions[0].result), by="bob")
    assert (decided.status, decided.call.result) == ("decided", f"Use {KEY}")
