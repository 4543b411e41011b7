"""What a person confirms in an edit is what the tool gets."""

import pytest
from playwright.sync_api import expect

from tests.console.moves import card, confirm_edit, field, press

EXACT = "99999999999999.99"


@pytest.fixture
def pause(site):
    return site.propose("transfer", amount=10, shares=[{"account": "A1", "amount": 10}], notify=False)


@pytest.fixture
def page(visit, pause):
    page = visit(pause)
    press(page, "Edit")
    return page


def test_a_decimal_is_edited_in_a_number_field_and_arrives_exactly(page, pause, site):
    field(page, "amount").fill("1,200.50")
    press(page, "Review changes")
    expect(field(page, "amount")).to_have_accessible_description("Enter a number, such as 1200 or 0.5.")
    press(page, "Set fee")
    for name in ("amount", "fee", "shares 1 amount"):
        field(page, name).fill(EXACT)
    press(page, "Review changes")
    expect(card(page).locator("ins")).to_have_text([f'"{EXACT}"'] * 3)
    press(page, "Approve with changes")
    site.settled(pause)
    moved = {"amount": EXACT, "shares": [["A1", EXACT, True]], "fee": EXACT, "notify": False}
    assert site.effects.all() == [("transfer", moved)]


def test_the_changes_show_exact_numbers_defaults_and_what_validators_did(page, pause, site):
    press(page, "JSON")
    shares = f'[{{"account": "b2", "amount": {EXACT}}}, {{"account": "c3", "amount": 0.10}}]'
    field(page, "Arguments as JSON").fill(f'{{"amount": {EXACT}, "shares": {shares}}}')
    press(page, "Review changes")
    added = [EXACT, f'{{account: "B2", amount: "{EXACT}", insured: true}}', "C3", "true"]
    expect(card(page).locator("ins")).to_contain_text(added)
    press(page, "Approve with changes")
    site.settled(pause)
    moved = {"amount": EXACT, "shares": [["B2", EXACT, True], ["C3", "0.10", True]], "fee": "None"}
    assert site.effects.all() == [("transfer", moved | {"notify": True})]


def test_an_edit_that_the_tool_would_undo_is_no_change(page):
    field(page, "shares 1 account").fill("a1")
    press(page, "Review changes")
    expect(card(page)).to_contain_text("Nothing has changed")


def test_a_preview_that_typing_has_overtaken_is_not_shown(page):
    held = []
    page.route("**/preview", lambda route: held.append(route), times=1)
    field(page, "amount").fill("11")
    with page.expect_request("**/preview"):
        press(page, "Review changes")
    field(page, "amount").fill("12")
    held[0].continue_()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    press(page, "Review changes")
    expect(card(page).locator("ins")).to_have_text('"12"')


def test_a_preview_from_before_a_deploy_is_not_confirmed(page, pause, site):
    def as_the_old_code_did(route):
        previewed = route.fetch().json()
        del previewed["args"]["notify"]
        route.fulfill(json=previewed)

    page.route("**/preview", as_the_old_code_did, times=1)
    field(page, "amount").fill("11")
    confirm_edit(page)
    expect(page.get_by_role("alert")).to_contain_text("Your decision was not recorded.")
    assert site.get(f"/pauses/{pause['id']}")["decisions"] == []
    confirm_edit(page)
    site.settled(pause)
    assert site.effects.all()[0][1]["notify"] is False


def test_a_draft_outlasts_a_reload_exactly_and_can_be_read_once_overtaken(page, pause, site):
    press(page, "Set fee")
    field(page, "fee").fill(EXACT)
    field(page, "shares 1 amount").fill("1,2")
    page.reload()
    expect(field(page, "fee")).to_have_value(EXACT)
    expect(field(page, "shares 1 amount")).to_have_value("1,2")
    site.decide(pause, "reject", by="finance-1")
    expect(card(page).locator(".long-text")).to_contain_text(f'"fee": {EXACT}')
