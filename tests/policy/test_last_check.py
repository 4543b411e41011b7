"""What a decision does not cover, when the policy is asked once more before the call starts."""

import pytest

from sayso import Approve, Edit, Rule
from sayso.testing import call


async def test_a_call_that_a_top_up_let_go_answers_to_a_rule_added_meanwhile(shop, effects):
    batch = [call("search", query="a"), call("refund", order="large")]
    async with shop.open(shop.agent([batch], budget={"tokens": 1})):
        search = next(each for each in (await shop.start()).pauses if each.call.name == "search")
    async with shop.open(shop.agent([], budget={"tokens": 1}, rules=[Rule("refund", reviewers="finance")])):
        [pause] = (await shop.decide(search, Approve(top_up={"tokens": 1000}))).pauses
    assert (pause.call.name, pause.reviewers) == ("refund", ["finance"])
    assert effects.all() == [("search", {"query": "a"})]


@pytest.mark.parametrize("decision", [Approve(), Edit(args={"order": "huge"})], ids=["approve", "edit"])
async def test_approving_past_one_failed_rule_does_not_cover_another(shop, effects, decision):
    lists = {"blocked": []}
    attempts = iter(range(100))

    def unreachable():
        raise OSError(f"attempt {next(attempts)} timed out")

    def is_blocked(order):
        return order in lists["blocked"]

    rules = [Rule("refund", when=unreachable), Rule("refund", when=is_blocked, then="deny")]
    async with shop.open(shop.agent([call("refund", order="large"), "Done"], rules=rules)):
        [first] = (await shop.start()).pauses
        lists.clear()
        [second] = (await shop.decide(first, decision)).pauses
        assert "would deny" in second.reasons[0].message
        assert effects.all() == []
        assert (await shop.decide(second)).status == "done"
    assert len(effects.all()) == 1
