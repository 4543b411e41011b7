"""Knowing enough to decide, and deciding many pauses."""

import re

from playwright.sync_api import expect

from tests.console.agents import REFUND
from tests.console.moves import card, field, open_page, press, read, rows


def statuses(site, *pauses):
    return [site.get(f"/pauses/{pause['id']}")["call"]["status"] for pause in pauses]


def test_the_card_leads_with_what_the_agent_saw_and_warns_of_a_repeat(visit, site):
    def ran(call, result):
        claim = site.api.post(f"/calls/{call['id']}/claim", json={}).json()["claim"]
        site.api.post(
            f"/calls/{call['id']}/result", json={"claim": claim, "result": result}
        ).raise_for_status()

    ran(site.call("get_order", thread="t", order="A-771"), {"order": "A-771", "total": 12, "note": "<b>gift"})
    first = site.call("cancel", thread="t", order="A-771")
    site.decide(first["pause"], "approve")
    ran(first, "ok")
    page = visit(site.call("cancel", thread="t", order="A-771")["pause"])
    expect(page.get_by_role("alert")).to_contain_text("has already taken effect in this thread, once")
    expect(card(page).get_by_role("heading", level=3)).to_contain_text(["What the agent saw", "Arguments"])
    expect(page.locator(".evidence > [open]")).to_contain_text("from get_orderorderA-771total12note<b>gift")


def test_nothing_is_approved_before_the_card_knows_whether_the_call_has_run(new_page, site):
    pause, held = site.propose("store"), []
    page = new_page()
    page.route(f"**/pauses/{pause['id']}", lambda route: held.append(route))
    page.goto(f"{site.url}/#token={site.token('owner')}&pause={pause['id']}")
    expect(card(page)).to_be_visible()
    page.wait_for_timeout(800)
    page.keyboard.press("c")
    expect(page.get_by_text("came too soon")).to_be_visible()
    expect(page.get_by_role("button", name="👍 Approve")).to_be_disabled()


def test_selected_pauses_are_approved_by_keyboard_once_each_has_been_on_screen(visit, site):
    pauses = [site.propose("store", text=f"item-{number}") for number in range(5)]
    page = visit(pauses[0], viewport={"width": 1280, "height": 500})
    expect(rows(page)).to_have_count(5)
    for key in "xjxjxjxb":
        page.keyboard.press(key)
    expect(card(page)).to_contain_text(["item-0", "item-1", "item-2", "item-3"])
    page.keyboard.press("c")
    expect(page.get_by_text("still to read")).to_be_visible()
    expect(page.locator(".card[aria-busy=true]")).to_have_count(0)
    while page.get_by_role("button", name="Approve 4").is_disabled():
        page.keyboard.press("j")
        page.wait_for_timeout(100)
    page.keyboard.press("c")
    site.decide(pauses[1], "reject", by="finance-1")
    expect(page.get_by_role("heading", name="Approve 3 calls")).to_be_visible()
    read(page)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("3 approvals recorded. 1 pause left alone")).to_be_visible()
    for pause in pauses[:4]:
        site.settled(pause)
    assert statuses(site, *pauses) == ["done", "rejected", "done", "done", "waiting"]


def test_select_all_leaves_out_an_unknown_outcome_and_a_late_decision_is_reported(new_page, site):
    late, other, unknown = site.propose("store"), site.propose("store"), site.propose("wire", amount=1)
    page = new_page(viewport={"width": 390, "height": 800})
    page.route("**/api/events?*", lambda route: route.abort())
    page.goto(f"{site.url}/#token={site.token('finance-1')}")
    expect(rows(page)).to_have_count(3)
    page.get_by_role("checkbox", name="Select all").click()
    page.get_by_role("link", name="Review 2 selected").click()
    press(page, "Reject 2")
    page.get_by_label("Message to each agent").fill("Not today.")
    read(page)
    site.decide(late, "edit", args={"text": "changed"})
    press(page, "Reject 2 calls")
    expect(page.get_by_text("1 rejection recorded. 1 pause left alone")).to_be_visible()
    expect(card(page).first).to_contain_text("Your decision was not recorded. owner already edited")
    site.settled(late)
    assert statuses(site, late, other, unknown) == ["done", "rejected", "unknown"]
    assert site.get(f"/pauses/{other['id']}")["call"]["message"] == "Not today."


def test_the_inbox_is_sorted_by_age_or_deadline_also_when_it_has_many_pages(new_page, site):
    site.propose("store"), site.pause("calculator", "6*7", interrupt=True), site.pause("support", REFUND)
    site.call("Bash", command="make")
    page = new_page()
    page.goto(f"{site.url}/#token={site.token('owner')}")
    open_page(page, "Inbox")
    titles = rows(page).locator(".row-title")
    field(page, "Order").select_option("By deadline")
    expect(titles).to_have_text(["refund", "store", "mult", "Bash"])
    page.route("**/api/pauses?*", lambda it: it.continue_(url=it.request.url.replace("limit=200", "limit=2")))
    page.reload()
    field(page, "Order").select_option("Newest first")
    expect(titles).to_have_text(["Bash", "refund"])
    press(page, "Show more")
    expect(titles).to_have_text(["Bash", "refund", "mult", "store"])


def test_an_escalated_pause_says_so_and_takes_the_new_reviewers(visit, site):
    pause = site.call("deploy", target="live")["pause"]
    page = visit(who="finance-1")
    expect(rows(page)).to_contain_text("Escalated")
    expect(card(page)).to_contain_text("Escalated after 1 s, to oncall. Members of finance may also decide.")
    expect(card(page)).to_contain_text("0 of 1 approval from release or finance")
    press(page, "👍 Approve")
    expect(card(page)).to_contain_text("Approved by finance-1")
    assert statuses(site, pause) == ["approved"]


def test_a_voter_is_offered_approve_again_only_if_an_escalation_made_the_votes_enough(visit, site):
    pause, page = site.call("deploy", target="live")["pause"], visit(who="finance-1")
    pause |= {"decisions": [{"type": "approve", "by": "f", "groups": ["finance"]}]}
    pause |= {"escalated": [pause["reviews"][0]["escalation"]]}
    needs_two = pause | {"reviews": [pause["reviews"][0] | {"approvals": 2}]}
    offered = """async (pause) => {
        const url = performance.getEntriesByType("resource").find(({ name }) => name.includes("card/choices.js"));
        return (await import(url.name)).offers(pause, { name: "f", roles: ["review"] }).has("approve");
    }"""
    expect(rows(page)).to_have_count(1)
    assert [page.evaluate(offered, each) for each in (pause, needs_two)] == [True, False]


def test_a_draft_is_not_selected_and_a_failure_is_told_after_moving_on(visit, site):
    drafted, _, held = site.propose("store"), site.propose("store"), []
    page = visit(drafted)
    expect(rows(page)).to_have_count(2)
    press(page, "Edit")
    page.get_by_role("checkbox", name="Select all").click()
    page.get_by_role("link", name="Review 1 selected").click()
    press(page, "Reject 1")
    page.route("**/decisions", lambda route: held.append(route))
    with page.expect_request("**/decisions"):
        press(page, "Reject 1 call")
    open_page(page, "History")
    expect(page.get_by_role("list", name="Runs")).to_be_visible()
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("Your decision on store may not have been recorded.")


def test_the_stats_page_plots_how_pauses_were_decided(visit, site):
    for number, decision in enumerate(["approve", "approve", "approve", "reject"]):
        site.decide(site.call("<i>counted", n=number)["pause"], decision, by="finance-7")
    page = visit()
    open_page(page, "Stats")
    field(page, "Agent").select_option("coder")
    for by, name in [("tool", "<i>counted"), ("reviewer", "finance-7")]:
        row = page.get_by_role("region", name=f"By {by}").get_by_role("listitem").filter(has_text=name)
        expect(row).to_contain_text(re.compile("4 pauses · 75% approved · 0% edited · 25% rejected.*median"))
    approved, rejected = (row.locator(each).bounding_box()["width"] for each in (".approved", ".rejected"))
    assert round(approved / rejected) == 3
    field(page, "Agent").select_option("flaky")
    expect(page.get_by_text("No pauses")).to_be_visible()
