"""A card masks what is sensitive until someone reveals it, and the tool gets the real values."""

import json

from playwright.sync_api import expect

from tests.console.moves import card, confirm_edit, field, press

ARGS = {"user": "ann", "password": "correct horse", "pin": 48151623}


def test_a_value_is_masked_until_it_is_revealed_and_an_edit_keeps_it(site, visit):
    pause = site.pause("doorman", json.dumps({"name": "sign_in", "args": ARGS}))
    page = visit(pause)
    expect(card(page)).to_contain_text(pause["shown"]["args"]["password"])
    assert "correct horse" not in page.content() and "48151623" not in page.content()

    press(page, "Reveal")
    expect(card(page)).to_contain_text("correct horse")
    expect(card(page)).to_contain_text("owner revealed the masked values")
    press(page, "Edit")
    expect(field(page, "password")).to_have_value(pause["shown"]["args"]["password"])
    expect(card(page)).to_contain_text("48151623")
    press(page, "Hide")
    expect(card(page)).not_to_contain_text("correct horse")

    field(page, "user").fill(field(page, "password").input_value())
    press(page, "Review changes")
    expect(card(page)).to_contain_text("Keep each mask whole and in its own argument")
    field(page, "user").fill("bob")
    confirm_edit(page)
    assert "Welcome, bob. Your password is [masked:" in site.settled(pause)["output"]
    assert site.effects.all() == [("sign_in", ARGS | {"user": "bob"})]


def test_a_reveal_also_shows_the_values_in_what_the_agent_saw(site, visit):
    request = json.dumps({"name": "sign_in", "args": ARGS | {"user": "ann-1234"}})
    first = site.pause("doorman", request)
    site.decide(first, "respond", result={"user": "ann-1234", "password": "an older one"})
    site.settled(first)
    page = visit(site.pause("doorman", request, thread=first["thread"]))
    evidence = card(page).locator(".evidence")
    expect(evidence).to_contain_text("[masked:")
    assert "an older one" not in page.content()
    press(page, "Reveal")
    expect(evidence).to_contain_text("an older one")
    press(page, "Hide")
    expect(evidence).not_to_contain_text("an older one")
