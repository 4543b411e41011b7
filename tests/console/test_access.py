import json
import sys

from playwright.sync_api import expect

from tests.console.moves import answer, approve, card, field, pick, press, send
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
    field(page, "Token").fill(f" {site.token('finance-1')} ")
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
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("no longer accepted")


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
    finally:
        host.stop(kill=True)
