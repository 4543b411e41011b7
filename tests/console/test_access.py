import json
import sys

import pytest
from playwright.sync_api import expect

from tests.console.agents import REFUND
from tests.console.moves import answer, approve, card, field, open_page, pick, press, rows, send
from tests.console.site import Site


def test_the_sign_in_link_leaves_no_token_in_the_address_and_outlasts_a_reload(visit, site):
    page = visit()
    assert "token" not in page.url
    page.reload()
    expect(page.get_by_role("banner")).to_contain_text("owner")
    press(page, "Sign out")
    expect(field(page, "Token")).to_be_visible()
    page.reload()
    expect(field(page, "Token")).to_be_visible()


def test_a_link_to_a_pause_survives_signing_in(new_page, site):
    site.propose("store")
    pause = site.propose("store", text="the linked one")
    page = new_page()
    page.goto(f"{site.url}/#/inbox/{pause['id']}")
    field(page, "Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("wrong, expired or revoked")
    field(page, "Token").fill(f"“{site.token('finance-1')}”")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("with nothing around it")
    field(page, "Token").fill(f"\ufeff {site.token('finance-1')}\u200b \r\n")
    press(page, "Sign in")
    expect(card(page)).to_contain_text("the linked one")
    expect(page.get_by_role("navigation").get_by_role("link")).to_contain_text(["Inbox", "History"])


def test_a_link_to_a_pause_survives_the_sign_in_link(new_page, site):
    site.propose("store")
    pause = site.propose("store", text="the linked one")
    page = new_page()
    page.goto(f"{site.url}/#/inbox/{pause['id']}")
    expect(field(page, "Token")).to_be_visible()
    page.goto(f"{site.url}/#token={site.token('owner')}")
    expect(card(page)).to_contain_text("the linked one")


def test_a_stale_sign_in_link_signs_nobody_out(visit, site):
    page = visit()
    page.goto("about:blank")
    page.goto(f"{site.url}/#token=stale")
    expect(page.get_by_role("alert")).to_contain_text("That sign-in link did not work.")
    expect(page.get_by_role("banner")).to_contain_text("owner")


def test_a_link_to_no_pause_says_so(visit, site):
    page = visit()
    page.goto(f"{site.url}/#/inbox/nothing")
    expect(page.get_by_role("alert")).to_contain_text("No pause")


def test_a_starter_cannot_decide_the_policys_pause_and_is_signed_out_when_revoked(visit, site):
    page = visit(who="customer")
    pick(page, "support")
    send(page, json.dumps({"name": "store", "args": {}}))
    expect(card(page)).to_contain_text("a reviewer has to decide")
    expect(card(page).get_by_role("button")).to_have_count(0)
    site.sayso("token", "revoke", "customer")
    expect(page.get_by_role("alert")).to_contain_text("no longer accepted")


def sign_out_and_in(page, site, token):
    press(page, "Sign out")
    field(page, "Token").fill(token)
    press(page, "Sign in")


def follow_a_link(page, site, token):
    page.goto(f"{site.url}/#token={token}")


def sign_in_on_another_tab(page, site, token):
    other = page.context.new_page()
    follow_a_link(other, site, token)
    expect(other.get_by_role("banner")).to_contain_text("colleague")
    other.close()


@pytest.mark.parametrize("change", [sign_out_and_in, follow_a_link, sign_in_on_another_tab])
def test_nothing_outlives_an_identity(visit, site, change):
    pause = site.propose("store", text="theirs")
    page = visit()
    field(page, "Message").fill("secret message")
    open_page(page, "Inbox")
    field(page, "Search").fill("theirs")
    press(page, "Edit")
    field(page, "text").fill("secret edit")
    press(page, "Review changes")
    page.get_by_label("Note for the record").fill("secret note")

    change(page, site, site.token("colleague"))
    expect(page.get_by_role("banner")).to_contain_text("colleague")
    expect(field(page, "Search")).to_have_value("")
    assert "secret" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    approve(page)
    site.settled(pause)
    [vote] = site.get(f"/pauses/{pause['id']}")["decisions"]
    assert (vote["type"], vote["by"], vote["note"]) == ("approve", "colleague", None)
    open_page(page, "Inference")
    expect(field(page, "Message")).to_have_value("")


def test_a_new_token_of_the_same_name_brings_its_own_inbox_and_a_revoked_one_decides_nothing(visit, site):
    site.pause("support", REFUND)
    page = visit(who="mover")
    open_page(page, "Inbox")
    expect(page.get_by_text("Nothing is waiting").last).to_be_visible()
    site.sayso("token", "revoke", "mover")
    follow_a_link(
        page, site, site.sayso("token", "create", "mover", "--role", "review", "--group", "finance")
    )
    expect(rows(page)).to_contain_text("refund")

    page.route("**/api/me", lambda route: route.abort())  # so that the press comes before the console notices
    site.sayso("token", "revoke", "mover")
    approve(page)
    expect(page.get_by_role("alert")).to_contain_text("Your decision was not recorded.")


def test_mounted_under_a_prefix_it_works_on_the_applications_cookie(installed, new_page, tmp_path):
    host = Site(installed, tmp_path)
    host.start([sys.executable, "-m", "tests.console.mounted", str(host.port)])
    try:
        page = new_page()
        page.context.add_cookies([{"name": "user", "value": "ops", "url": host.url}])
        page.goto(f"{host.url}/tools/approvals")
        page.get_by_role("switch", name="Tool Interrupt").check()
        send(page, "6*7")
        approve(page, "mult")
        expect(answer(page)).to_contain_text("42")
        expect(page.get_by_text("Approved by ops")).to_be_visible()

        field(page, "Message").fill("1+1")
        page.context.clear_cookies()
        expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended.")
        page.context.add_cookies([{"name": "user", "value": "ops", "url": host.url}])
        page.reload()
        expect(field(page, "Message")).to_have_value("1+1")

        page.route("**/api/me", lambda route: route.abort())
        page.context.add_cookies([{"name": "user", "value": "other", "url": host.url}])
        field(page, "Message").press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        page.unroute("**/api/me")
        expect(page.get_by_role("banner")).to_contain_text("other")
        assert page.request.get(f"{host.url}/tools/approvals/api/runs").json()["items"] == []
    finally:
        host.stop(kill=True)
