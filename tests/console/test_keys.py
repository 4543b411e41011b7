"""No key decides by accident. The page's clock is stopped and moved by hand, so a person's speed costs no time."""

import os
import random
import time
from itertools import product

import pytest
from playwright.sync_api import expect

from tests.console.agents import BOOKING
from tests.console.moves import card, field, press, rows

ROUNDS = int(os.environ.get("SAYSO_TYPING_ROUNDS", "5"))
WORDS = "Just Jack confirmed can cc check kick a as sure use really each Dupe but x * 4,000 / ?".split()  # noqa: SIM905


class Person:
    """Someone at the keyboard, with the ids of the pauses on which the page has sent a decision."""

    def __init__(self, page, site, pause):
        self.page, self.site, self.decided = page, site, []
        page.on("request", self._note)
        page.clock.install()
        page.goto(f"{site.url}/#token={site.token('owner')}&pause={pause['id']}")
        expect(rows(page).first).to_be_visible()
        expect(card(page)).to_be_visible()
        page.clock.pause_at(time.time() + 10)
        self.wait(1_000)

    def _note(self, request):
        if request.url.endswith("/decision"):
            self.decided.append(request.url.split("/")[-2])

    def wait(self, ms):
        self.page.clock.run_for(ms)
        if ms >= 1_000:  # the server would have answered in that time
            expect(self.page.locator(".card[aria-busy=true]")).to_have_count(0)

    def press(self, *keys, every=120):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait(every)

    def open(self, pause):
        self.page.locator(f".row[href$='{pause['id']}']").click()
        expect(self.page.locator(".detail-head")).to_contain_text(pause["id"][:8])
        self.wait(1_000)

    def has_focus(self):
        return self.page.evaluate("document.activeElement !== document.body")


@pytest.fixture
def at_keys(new_page, site):
    return lambda pause: Person(new_page(), site, pause)


def test_random_typing_decides_no_other_pause_whenever_its_form_is_taken_away(at_keys, site):
    bystander = site.propose("store", text="not to be touched")
    person = at_keys(bystander)
    page = person.page
    beginnings = [
        lambda: person.press("r"),
        lambda: person.press("s"),
        lambda: (person.press("e"), press(page, "Set remark")),
        lambda: (person.press("e"), press(page, "Remove flights 2")),
        lambda: (person.press("e", "Enter"), expect(card(page)).to_contain_text("Nothing has changed")),
    ]
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        pause = site.pause("support", BOOKING)
        person.open(pause)
        beginnings[seed % len(beginnings)]()
        text = " ".join(chance.choices(WORDS, k=6)) + "."
        race_at = chance.choice([0, chance.randrange(len(text) // 2)])
        pace = chance.choice([60, 150, 400, 900])
        for index, character in enumerate(text):
            if index == race_at:
                if seed % 3 == 0:
                    site.expire(pause)
                else:
                    site.decide(pause, chance.choice(["reject", "abort", "approve"]), by="finance-1")
                expect(card(page)).to_contain_text("before you decided")
                assert person.has_focus(), f"seed {seed}"
            if text[index - 1] in " ." and text[index + 1 : index + 2] and chance.random() < 0.4:
                person.wait(chance.randrange(1_000, 6_000))  # thinking of the next word
            person.press(character, every=chance.randrange(pace // 2, pace))
        person.press(chance.choice(["Control+Enter", "Enter"]), every=3_000)
        assert (person.decided, page.url.split("/")[-1]) == ([], pause["id"]), f"seed {seed}: {text}"
        assert person.has_focus(), f"seed {seed}"
    assert site.get(f"/pauses/{bystander['id']}")["status"] == "open"


def test_a_sentence_that_is_typed_at_an_open_card_approves_nothing(at_keys, site):
    person = at_keys(site.propose("store"))
    for pace, sentence in product([300, 1_200], ["can you", "cc finance", "Just confirmed", "I can"]):
        person.press(*sentence, every=pace)
        person.wait(3_000)
        person.press("Escape", every=1_000)
    assert person.decided == []


def test_escape_or_a_click_on_the_card_takes_back_a_c(at_keys, site):
    person = at_keys(site.propose("store"))
    person.press("c", "Escape", every=1_000)
    person.press("c", every=700)
    press(person.page, "Reject")
    person.wait(3_000)
    assert person.decided == []


def test_a_click_decides_nothing_that_has_just_appeared_or_moved(at_keys, site):
    first, _ = site.propose("store"), site.propose("store")
    person = at_keys(first)
    page, approve = person.page, person.page.get_by_role("button", name="👍 Approve")
    person.press("j")
    approve.click(force=True)
    expect(page.get_by_text("came too soon")).to_be_visible()
    person.wait(1_000)
    expect(approve).to_be_enabled()
    card(page).evaluate("(card) => card.style.marginTop = '2rem'")
    expect(approve).to_be_disabled()
    approve.click(force=True)
    person.wait(1_000)
    person.press("k", every=1_000)
    approve.click()
    expect(card(page)).to_contain_text("Approved by owner")
    assert person.decided == [first["id"]]


def test_a_space_in_a_stray_sentence_presses_no_button(at_keys, site):
    person = at_keys(site.propose("store"))
    person.page.get_by_role("button", name="👍 Approve").focus()
    person.press(*"no way", "Enter", every=200)
    assert person.decided == []


def test_typing_after_set_or_remove_goes_to_the_form_and_changes_nothing_else(at_keys, site):
    pause = site.pause("support", BOOKING)
    site.propose("store")
    person = at_keys(pause)
    page = person.page
    person.press("e")
    press(page, "Remove flights 1")
    person.press(*"  Just confirmed")
    page.get_by_role("button", name="Remove payment_methods 1").focus()
    person.press(*"so be it")
    expect(field(page, "payment_methods 1 amount")).to_have_value("250")
    press(page, "Set remark")
    person.press(*"Just confirmed")
    expect(field(page, "remark")).to_have_value("Just confirmed")
    expect(field(page, "flights 1 flight_number")).to_have_value("SA039")
    assert person.decided == []


def test_the_keys_come_back_after_escape_or_a_key_that_stands_alone(at_keys, site):
    first, second, third = (site.propose("store", text=text) for text in ("first", "second", "third"))
    person = at_keys(first)
    page = person.page
    person.press("z", "j")
    expect(page.get_by_text("Single keys are off")).to_be_visible()
    person.press("Escape", "j")
    assert page.url.endswith(second["id"])
    person.press("z", "j", every=2_000)
    assert page.url.endswith(third["id"])


def test_a_key_decides_only_a_card_that_there_was_time_to_see(at_keys, site):
    first, second = site.propose("store", text="first"), site.propose("store", text="second")
    person = at_keys(first)
    page = person.page
    person.press("j", "c")
    expect(page.get_by_text("came too soon")).to_be_visible()
    person.press("k", "r", "Control+Enter", "Escape", "j")
    person.wait(2_000)
    assert person.decided == []
    person.press("c", every=2_000)
    expect(card(page)).to_contain_text("Approved by owner")
    assert person.decided == [second["id"]]


def test_a_key_confirms_only_changes_that_there_was_time_to_see(at_keys, site):
    person = at_keys(site.propose("store", text="N1"))
    page = person.page
    person.press("e")
    field(page, "text").fill("N2")
    person.press("Enter")
    expect(card(page).locator("ins")).to_have_text("N2")
    person.press("Control+Enter", every=1_000)
    assert person.decided == []
    person.press("Control+Enter")
    expect(card(page)).to_contain_text("Stored.")
    assert site.effects.all()[0][1]["text"] == "N2"


def test_a_card_that_a_search_takes_out_of_the_list_is_not_approved(at_keys, site):
    old, sought = site.propose("store", text="old"), site.propose("store", text="needle")
    person = at_keys(old)
    page = person.page
    person.press("/", *"nothing", "Enter", every=700)
    expect(card(page)).to_have_count(0)
    assert person.has_focus()
    person.press("c", "Escape", every=2_000)
    field(page, "Search").fill("")
    person.press(*"needle", "Enter", "c")
    person.wait(2_000)
    assert person.decided == []
    person.press("c", every=2_000)
    expect(card(page)).to_contain_text("Approved by owner")
    assert person.decided == [sought["id"]]


def test_an_approval_that_fails_after_moving_on_is_told(at_keys, site):
    first, _ = site.propose("store", text="first"), site.propose("store", text="second")
    person = at_keys(first)
    page = person.page
    page.route("**/decision", lambda route: route.abort())
    person.press("c", "j", every=50)
    expect(card(page)).to_contain_text("second")
    expect(page.get_by_role("alert")).to_contain_text("Your decision on store may not have been recorded.")
    expect(rows(page).first).to_contain_text("Not sent")
    site.decide(first, "reject", by="finance-1")
    expect(page.get_by_role("alert")).to_contain_text("was not recorded. Rejected by finance-1")
    page.get_by_role("link", name="Open the pause").click()
    expect(card(page).get_by_role("alert")).to_contain_text("before you decided")
    expect(page.get_by_role("alert")).to_have_count(1)


def test_a_draft_answers_to_its_keys_on_return_and_escape_asks_before_it_discards(at_keys, site):
    first, second = site.propose("store", text="first"), site.propose("store", text="second")
    person = at_keys(first)
    page = person.page
    person.press("e")
    field(page, "text").fill("half typed")
    person.open(second)
    person.press("k", "c", every=2_000)
    expect(page.get_by_text("This card has a draft")).to_be_visible()
    person.press("e")
    expect(field(page, "text")).to_be_focused()
    person.press("Escape")
    expect(page.get_by_role("alert")).to_have_text("Discard what you have typed?")
    person.press("Enter")
    expect(field(page, "text")).to_have_value("half typed")
    person.press("Escape", "Tab", "Enter")
    expect(page.get_by_role("button", name="👍 Approve")).to_be_visible()
    assert person.decided == []
