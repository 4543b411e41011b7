"""Decisions on a call that may have run, where two people have to agree."""

import pytest
from playwright.sync_api import expect

from tests.console.moves import card, press, rows


@pytest.fixture
def pause(site):
    asked = site.pause("treasurer", "Pay the supplier.")
    for reviewer in ("finance-1", "finance-2"):
        site.decide(asked, "approve", by=reviewer)
    [unknown] = site.settled(asked)["pauses"]
    return unknown


def timeline(page):
    page.get_by_role("link", name="View the run").click()
    return page.get_by_role("region", name="Timeline")


def said_of_the_run(page, word):
    """Where History has this word, apart from the choices of its filters and the rows of other runs."""
    expect(page.get_by_role("list", name="Runs").locator("[aria-current=true]")).to_contain_text(
        "done", ignore_case=True
    )
    return page.get_by_text(word).and_(page.locator(":not(option, .row:not([aria-current=true]) *)"))


def test_the_second_person_gets_the_warning_before_a_call_is_repeated(visit, site, pause):
    site.decide(pause, "retry", by="finance-1")
    page = visit(pause, who="finance-2")
    expect(card(page)).to_contain_text("Retry approved by finance-1")
    expect(card(page).locator(".approve")).to_have_count(0)
    page.get_by_role("button", name="It did not happen").click()
    expect(card(page)).to_contain_text("it will have happened twice")
    assert site.effects.names() == ["wire"]
    press(page, "Run again")
    site.settled(pause)
    assert site.effects.names() == ["wire", "wire"]


def test_it_happened_reads_as_done_everywhere(visit, site, pause):
    site.decide(pause, "respond", by="finance-1", result="On the statement.")
    page = visit(pause, who="finance-2")
    expect(rows(page)).to_have_count(1)
    page.get_by_role("button", name="It happened").click()
    press(page, "Record result")
    expect(rows(page)).to_contain_text("Confirmed as done by finance-2")
    expect(card(page).locator(".vote b")).to_have_text(["Confirmed as done"] * 2)
    expect(timeline(page).locator(".call-status")).to_have_text("confirmed as done")
    expect(said_of_the_run(page, "answered")).to_have_count(0)
    assert site.effects.names() == ["wire"]


def test_i_cannot_tell_reads_as_unknown_everywhere(visit, pause):
    page = visit(pause, who="finance-2")
    expect(rows(page)).to_have_count(1)
    page.get_by_role("button", name="I cannot tell").click()
    press(page, "Go on")
    expect(rows(page)).to_contain_text("Left unknown by finance-2")
    expect(timeline(page)).to_contain_text("Left unknown by finance-2")
    expect(said_of_the_run(page, "rejected")).to_have_count(0)


def test_an_unknown_outcome_that_nobody_decides_is_never_said_not_to_have_run(visit, site, pause):
    page = visit(pause)
    site.api.post(f"/runs/{pause['run']}/abort")
    expect(card(page)).to_contain_text("The run ended before anyone decided. The call may have taken effect.")
    expect(timeline(page).locator(".call-status")).to_have_text("unknown")

    other = site.propose("wire", amount=5)
    page.goto(f"{site.url}/#/inbox/{other['id']}")
    expect(card(page)).to_contain_text("It happened")
    site.expire(other)
    expect(card(page)).to_contain_text("Nobody decided in time, so the outcome stays unknown.")
    expect(timeline(page).locator(".call-status")).to_have_text("unknown")
