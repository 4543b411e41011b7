"""History's filters, which live in the address."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.console.moves import card, field, open_page, press


def rows(page):
    return page.get_by_role("list", name="Runs").get_by_role("link")


def test_an_auditor_finds_an_edit_by_its_filters_and_can_decide_nothing(visit, site):
    for decision, fields in (("edit", {"args": {"text": "Quince"}}), ("reject", {})):
        pause = site.propose("store", text="quince & pear")
        site.decide(pause, decision, by="finance-1", **fields)
        site.settled(pause)
    waiting = site.pause("calculator", "6*7", interrupt=True)
    page = visit(waiting, who="auditor", timezone_id="UTC")
    expect(card(page)).to_contain_text("An auditor reads the record and decides nothing.")

    open_page(page, "History")
    field(page, "Search").fill("QUINCE & pear")
    expect(rows(page)).to_have_count(2)
    expect(rows(page)).to_contain_text(["Rejected", "Edited"])
    field(page, "Decision").select_option("Edited")
    field(page, "Decided by").fill("Finance-1")
    page.wait_for_url("**decided_by=Finance-1*")
    page.reload()
    expect(field(page, "Search")).to_have_value("QUINCE & pear")
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("Edited by finance-1")

    field(page, "Until").fill("2001-01-01")
    expect(page.get_by_text("No run matches")).to_be_visible()
    field(page, "Until").fill(datetime.now(UTC).date().isoformat())
    expect(rows(page)).to_have_count(1)
    page.go_back()
    expect(field(page, "Until")).to_have_value("")
    page.get_by_role("link", name="Clear the filters").click()
    expect(field(page, "Search")).to_have_value("")
    expect(rows(page).first).to_contain_text("6*7")


@pytest.mark.parametrize("width", [1280, 390])
def test_back_returns_to_the_same_place_in_a_long_list(visit, site, width):
    for number in range(60):
        site.call("Read", file_path=f"long/{width}/{number}")
    page = visit(viewport={"width": width, "height": 800})
    page.goto(f"{site.url}/#/history?agent=coder&search=long/{width}")
    press(page, "Show more")
    rows(page).nth(56).click()
    expect(page.get_by_role("region", name="Timeline")).to_contain_text(f"long/{width}/3")
    open_page(page, "Stats")
    page.go_back()
    if width < 760:
        page.get_by_role("main").get_by_role("link", name="History").click()
    expect(rows(page)).to_have_count(60)
    expect(rows(page).nth(56)).to_be_in_viewport()
