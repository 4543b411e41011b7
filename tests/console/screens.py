"""A tour of every screen. It yields the name of each once the page shows it."""

import os

from playwright.sync_api import expect

from tests.console.agents import BOOKING, PATCH, REFUND, REWRITE
from tests.console.moves import answer, card, field, open_page, press, send

SIDEWAYS = """() => [...document.querySelectorAll("html, .scroll, .side-list")].some(
    (element) => element.scrollWidth > element.clientWidth
)"""
VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations.flatMap(
    (rule) => rule.nodes.map((node) => `${rule.id}: ${node.html.slice(0, 200)}: ${node.failureSummary}`)
)"""


def faults_on(page, screen):
    """What axe finds, and any sideways scrolling. With SAYSO_SCREENSHOTS=FOLDER it also saves a picture there."""
    if folder := os.environ.get("SAYSO_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{page.viewport_size['width']}-{screen}.png")
    faults = page.evaluate(VIOLATIONS) + (["scrolls sideways"] if page.evaluate(SIDEWAYS) else [])
    return [f"{screen}: {fault}" for fault in faults]


def tour(page, site):
    def go(path, text):
        page.goto(f"{site.url}/#/{path}")
        expect(page.locator(".detail").get_by_text(text).first).to_be_visible()

    page.goto(site.url)
    field(page, "Token").fill(site.token("owner"))
    yield "sign-in"
    press(page, "Sign in")
    page.get_by_role("switch", name="Tool Interrupt").check()
    page.get_by_text("All tools").click()
    yield "new-thread"

    send(page, "2-10*5")
    press(card(page, "mult"), "Edit")
    field(page, "a").fill("5")
    field(page, "b").fill("2")
    press(page, "Review changes")
    expect(card(page)).to_contain_text("Your changes")
    yield "confirming"
    press(page, "Approve with changes")
    expect(card(page, "sub")).to_be_visible()
    yield "chat"
    press(page, "👍 Approve")
    expect(answer(page)).to_contain_text("-8")
    open_page(page, "Inbox")
    expect(page.get_by_text("Nothing is waiting").locator("visible=true")).to_be_visible()
    yield "empty-inbox"

    for agent in ("calculator-planner-meta", "calculator-planner-executor-critic"):
        go(f"inference/{site.run(agent, '2-10*5')['thread']}", agent)
        expect(answer(page)).to_contain_text("-48")
        yield agent

    refund = site.pause("support", REFUND)
    site.decide(refund, "approve", by="finance-1", note="The photo shows the crack.")
    pauses = {
        "Approvals": refund,
        "oldText": site.pause("editor", REWRITE),
        "It happened": site.propose("wire", amount=900),
        "Delete File": site.call("apply_patch", command=PATCH)["pause"],
        "Escalated after": site.call("deploy", target="live")["pause"],
        "npm test": site.call("Bash", command="ls src && npm test -- --update | tee out.log")["pause"],
        "Top up": site.pause("spender", "Tidy the archive."),
        "No progress": site.pause("poller", "Wait for the build."),
        "Plan review is on": site.pause("calculator-planner-executor", "2-10*5", review_plan=True),
        "payment_methods": (booking := site.pause("support", BOOKING)),
    }
    for sign, pause in pauses.items():
        go(f"inbox/{pause['id']}", sign)
        yield f"card-{pause['shown']['name']}"
        if sign == "npm test":
            press(page, "Allow command")
            expect(field(page, "Pattern 1")).to_be_visible()
            yield "allowing"
    press(page, "Edit")
    field(page, "total_baggages").fill("three")
    press(page, "Review changes")
    yield "editing"
    site.decide(booking, "reject", by="finance-1", message="The certificate has been used.")
    expect(card(page)).to_contain_text("before you decided")
    yield "receipt"
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    yield "keys"
    page.keyboard.press("Escape")
    open_page(page, "Inbox")
    yield "inbox"
    page.get_by_role("checkbox", name="Select all").click()
    page.get_by_role("link", name="selected").click()
    expect(page.get_by_text("Leave out").first).to_be_visible()
    yield "selected"
    open_page(page, "Stats")
    expect(page.get_by_text("By reviewer")).to_be_visible()
    yield "stats"

    go(f"history/{booking['run']}", "Rejected by")
    page.locator(".call summary").first.click()
    yield "run"
    open_page(page, "History")
    expect(page.get_by_role("list", name="Runs")).to_be_visible()
    yield "history"
    page.goto(f"{site.url}/#/history?decision=edit&since=2020-01-01")
    expect(page.get_by_role("list", name="Runs").get_by_text("Edited").first).to_be_visible()
    yield "filtered-history"
    site.api.delete(f"/threads/{booking['thread']}").raise_for_status()
    go(f"history/{booking['run']}", "This thread was erased")
    yield "erased-run"
