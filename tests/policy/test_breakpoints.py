"""Cost, progress and custom breakpoints, through a real Runtime."""

import pytest
from langchain_core.messages import AIMessage

import sayso
from sayso import Approve, Reject, TopUp
from sayso.testing import ScriptedModel, call, reply


def kinds(pause):
    return [reason.kind for reason in pause.reasons]


def searches(count):
    return [call("search", query=str(number)) for number in range(count)]


async def test_a_spent_budget_pauses_each_further_step_and_shows_the_figures(shop, effects):
    async with shop.open(shop.agent([*searches(3), "Done"], budget={"tokens": 30})):
        run = await shop.start()
        [pause] = run.pauses
        assert (kinds(pause), pause.call.args["query"], len(effects.all())) == (["cost"], "1", 1)
        assert pause.reasons[0].detail == {
            "spent": {"tokens": 30, "usd": 0},
            "limit": {"tokens": 30, "usd": None},
        }
        [pause] = (await shop.decide(pause)).pauses
        assert (kinds(pause), pause.call.args["query"], len(effects.all())) == (["cost"], "2", 2)
        assert (await shop.decide(pause)).status == "done"


async def test_after_a_top_up_the_next_pause_comes_at_the_new_limit(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent([*searches(6), "Done"], budget={"tokens": 30})):
        [pause] = (await shop.start()).pauses
        top_up = Approve(top_up=TopUp(tokens=45))
        await shop.decide(pause, top_up)
        [pause] = (await shop.decide(pause, top_up)).pauses  # sent twice, added once
        assert pause.reasons[0].detail["spent"]["tokens"] == pause.reasons[0].detail["limit"]["tokens"] == 75
        assert len(effects.all()) == 4


async def test_a_top_up_clears_the_cost_reason_from_siblings_and_no_other(any_shop, effects):
    shop = any_shop
    script = [[*searches(2), call("refund", order="small")], "Done"]
    async with shop.open(shop.agent(script, budget={"tokens": 10}, ask=["refund"])):
        run = await shop.start()
        assert [kinds(pause) for pause in run.pauses] == [["cost"], ["cost"], ["action", "cost"]]
        [pause] = (await shop.decide(run.pauses[0], Approve(top_up=TopUp(tokens=100)))).pauses
        assert (kinds(pause), effects.names()) == (["action"], ["search", "search"])
        assert (await shop.decide(pause)).status == "done"


async def test_a_top_up_that_does_not_raise_the_spent_limit_is_refused(shop, effects):
    async with shop.open(shop.agent([searches(2), "Done"], budget={"tokens": 10})):
        run = await shop.start()
        with pytest.raises(sayso.Invalid, match="tokens"):
            await shop.decide(run.pauses[0], Approve(top_up=TopUp(usd=5)))
        assert effects.all() == []


async def test_a_new_message_on_a_spent_thread_pauses_before_the_model_is_asked(shop):
    agent = shop.agent(["Hello", "Again"], budget={"tokens": 15})
    async with shop.open(agent):
        first = await shop.start()
        [pause] = (await shop.start(thread=first.thread)).pauses
        assert (pause.call.kind, kinds(pause), len(agent.model.requests)) == ("model", ["cost"], 1)
        assert (await shop.decide(pause)).output == "Again"
        assert (await shop.start()).status == "done"


async def test_each_reply_counts_once_across_a_pause_and_a_restart(shop):
    script = [call("refund", order="small"), "Done"]
    async with shop.open(shop.agent(script, ask=["refund"])):
        [pause] = (await shop.start()).pauses
    async with shop.open(shop.agent(script, ask=["refund"])) as runtime:
        run = await shop.decide(pause)
        assert (run.usage.tokens, run.usage.replies) == (30, 2)
        assert (await runtime.thread(run.thread)).usage == run.usage


async def test_a_supervisors_budget_counts_and_holds_its_workers(shop, effects):
    worker = shop.agent([*searches(2), "Found"], name="clerk")
    model = ScriptedModel([call("clerk", task="Look"), "Done"])
    policy = sayso.Policy(budget={"tokens": 45})
    async with shop.open(sayso.Agent("boss", template="meta", model=model, workers=[worker], policy=policy)):
        [pause] = (await shop.start()).pauses
        assert (pause.call.path, kinds(pause), len(effects.all())) == (["boss", "clerk"], ["cost"], 1)
        run = await shop.decide(pause, Approve(top_up=TopUp(tokens=1000)))
        assert (run.status, run.usage.replies, run.usage.tokens) == ("done", 5, 75)


async def test_cached_input_counts_towards_a_dollar_budget_at_its_own_price(shop):
    counts = {"input_tokens": 1532, "output_tokens": 0, "total_tokens": 1532}
    message = AIMessage(
        "",
        tool_calls=searches(1),
        usage_metadata=counts | {"input_token_details": {"cache_read": 1111, "cache_creation": 418}},
    )
    prices = {"scripted": sayso.Price(input=3, output=15, cache_read=0.3, cache_write=3.75)}
    async with shop.open(shop.agent([message, "Done"], budget={"usd": 0.001}, prices=prices)):
        [pause] = (await shop.start()).pauses
        assert pause.reasons[0].detail["spent"] == {"tokens": 1532, "usd": pytest.approx(0.0019098)}
        assert "$0.00191 of its budget of $0.001" in pause.reasons[0].message


async def test_a_dollar_budget_on_a_model_with_no_price_is_never_a_free_run(shop, effects):
    try:
        async with shop.open(shop.agent([*searches(1), "Done"], budget={"usd": 100})):
            [pause] = (await shop.start()).pauses
            told = pause.reasons[0].message
    except sayso.ConfigError as error:
        told = error.message
    assert "prices" in told
    assert effects.all() == []


async def test_a_reply_with_no_usage_is_never_a_free_run(shop, effects):
    async with shop.open(shop.agent([*searches(1), "Done"], usage=None, budget={"tokens": 10**6})):
        [pause] = (await shop.start()).pauses
        assert "1 reply reported no usage" in pause.reasons[0].message
        assert effects.all() == []


async def test_polling_and_distinct_calls_never_trip_the_progress_breakpoint(shop, effects):
    shop.statuses = iter(["10%", "40%", "10%", "40%", "done"])
    async with shop.open(shop.agent([*[call("status")] * 5, *searches(5), "Done"], repeats=3)):
        assert (await shop.start()).status == "done"
        assert len(effects.all()) == 10


async def test_the_order_of_keys_does_not_make_a_call_a_different_one(shop):
    one = call("search", query="a", options={"x": 1, "y": 2})
    other = call("search", options={"y": 2, "x": 1}, query="a")
    async with shop.open(shop.agent([one, other, one], repeats=3)):
        assert kinds((await shop.start()).pauses[0]) == ["progress"]


async def test_a_cycle_pauses_and_shows_the_loop(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent(searches(2) * 3, repeats=3)):
        [pause] = (await shop.start()).pauses
        loop = [(each["args"]["query"], each["result"]) for each in pause.reasons[0].detail["calls"]]
        assert loop == [("0", "nothing found"), ("1", "nothing found")] * 2
        assert (kinds(pause), len(effects.all())) == (["progress"], 4)


async def test_the_same_error_again_and_again_pauses_even_with_other_calls_between(shop, effects):
    first, second = searches(2)
    async with shop.open(shop.agent([call("book"), first, call("book"), second, call("book")], repeats=3)):
        [pause] = (await shop.start()).pauses
        assert "no seats" in pause.reasons[0].detail["calls"][0]["result"]
        assert effects.names().count("book") == 2


async def test_after_a_loop_is_continued_something_else_does_not_pause_but_the_loop_does(shop):
    async with shop.open(shop.agent([*[call("book")] * 3, *searches(2), call("book"), "Sorry"], repeats=3)):
        [pause] = (await shop.start()).pauses
        [pause] = (await shop.decide(pause)).pauses
        assert (pause.call.name, len(shop.effects.all())) == ("book", 5)
        assert (await shop.decide(pause, Reject())).output == "Sorry"


async def test_a_loop_is_seen_across_the_messages_of_a_thread_but_not_across_threads(shop):
    async with shop.open(shop.agent([call("book"), "Sorry"] * 3, repeats=3)):
        thread = (await shop.start()).thread
        assert (await shop.start(thread=thread)).status == "done"
        assert (await shop.start()).status == "done"
        assert kinds((await shop.start(thread=thread)).pauses[0]) == ["progress"]


async def test_a_long_result_is_cut_short_in_the_loop_that_is_shown(shop):
    shop.statuses = iter(["x" * 100_000] * 2)
    async with shop.open(shop.agent([call("status")] * 3, repeats=3)):
        [pause] = (await shop.start()).pauses
        assert [each["result"] for each in pause.reasons[0].detail["calls"]] == ["x" * 300 + "…"] * 2


async def test_a_custom_breakpoint_sees_the_thread(shop):
    def second_refund(call, state):
        if earlier := [each for each in state.recent if each.name == call.name == "refund"]:
            return (
                f"{state.context['customer']} was {earlier[0].result} at {state.usage.tokens}/{state.steps}"
            )
        return None

    script = [call("refund", order="small"), reply(call("refund", order="large"), usage=(80, 5))]
    async with shop.open(shop.agent(script, breakpoints=[second_refund])):
        [pause] = (await shop.start(context={"customer": "c7"})).pauses
        assert [(each.kind, each.message) for each in pause.reasons] == [
            ("custom", "c7 was refunded at 100/2")
        ]


async def test_max_steps_stops_what_the_breakpoints_miss(shop, effects):
    async with shop.open(shop.agent(searches(10), repeats=3, max_steps=4)):
        run = await shop.start()
        assert (run.status, run.error.code, len(effects.all())) == ("failed", "max_steps", 4)


async def test_a_misspelt_name_stops_the_runtime_from_opening(shop):
    with pytest.raises(sayso.ConfigError, match=r'"refnud"\. Did you mean "refund"'):
        async with shop.open(shop.agent([], ask=["refnud"])):
            pass
