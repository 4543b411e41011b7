from playwright.sync_api import expect

from tests.console.agents import REFUND
from tests.console.moves import approve, card, field, open_page, press, read, rows


def test_a_pause_arrives_in_an_empty_inbox(visit, site):
    page = visit()
    open_page(page, "Inbox")
    expect(page.get_by_text("Nothing is waiting").last).to_be_visible()
    site.propose("store", text="new")
    expect(card(page, "store")).to_be_visible()
    expect(page).to_have_title("(1) Inbox · sayso")


def test_a_server_with_no_agents_opens_on_the_inbox(new_page, site):
    page = new_page()
    page.route("**/api/agents", lambda route: route.fulfill(json={"items": [], "next": None}))
    page.goto(f"{site.url}/#token={site.token('owner')}")
    expect(page).to_have_title("Inbox · sayso")


def test_what_others_do_moves_no_row_and_loses_no_draft(visit, site):
    first, second = site.propose("store", text="first"), site.propose("store", text="second")
    page = visit(second)
    press(page, "Edit")
    field(page, "text").fill("half typed")
    expect(rows(page)).to_have_count(2)
    before = rows(page).nth(1).bounding_box()

    site.decide(first, "reject", by="finance-1")
    site.propose("store", text="third")
    expect(rows(page)).to_contain_text(["Rejected by finance-1", "second", "third"])
    assert rows(page).nth(1).bounding_box() == before
    expect(field(page, "text")).to_be_focused()

    rows(page).nth(2).click()
    expect(card(page)).to_contain_text("third")
    rows(page).nth(1).click()
    expect(field(page, "text")).to_have_value("half typed")
    press(page, "Clear decided")
    expect(rows(page)).to_contain_text(["second", "third"])
    expect(rows(page)).to_have_count(2)


def test_of_two_racing_reviewers_one_wins_and_the_other_is_told_who(visit, site):
    pause = site.propose("store", text="once")
    quick, slow = visit(pause, who="finance-1"), visit(pause, who="finance-2")
    held = []
    slow.route("**/decision", lambda route: held.append(route))
    with slow.expect_request("**/decision"):
        approve(slow)
    approve(quick)
    expect(card(quick)).to_contain_text("Approved by finance-1")
    with slow.expect_response("**/decision") as response:
        expect(slow.get_by_role("alert")).to_be_visible()
        held[0].continue_()
    assert response.value.status == 409
    expect(slow.get_by_role("alert")).to_contain_text("Approved by finance-1 before you decided.")
    expect(quick.get_by_role("alert")).to_have_count(0)
    site.settled(pause)
    assert site.effects.names() == ["store"]


def test_a_draft_that_was_overtaken_can_still_be_read(visit, site):
    pause = site.propose("store", text="theirs")
    page = visit(pause)
    press(page, "Edit")
    field(page, "text").fill("my careful wording")
    site.decide(pause, "reject", by="finance-1")
    expect(page.get_by_role("alert")).to_contain_text("Rejected by finance-1 before you decided.")
    page.get_by_text("What you had typed").click()
    expect(page.get_by_text("my careful wording")).to_be_visible()


def test_without_the_event_stream_a_late_decision_still_learns_who_was_first(new_page, site):
    pause = site.propose("store")
    page = new_page()
    page.route("**/api/events?*", lambda route: route.abort())
    page.goto(f"{site.url}/#token={site.token('owner')}&pause={pause['id']}")
    expect(rows(page)).to_have_count(1)
    expect(card(page)).to_be_visible()
    site.decide(pause, "reject", by="finance-1")
    site.propose("store", text="missed")
    approve(page)
    expect(page.get_by_role("alert")).to_contain_text("Rejected by finance-1 before you decided.")
    page.unroute("**/api/events?*")
    expect(rows(page)).to_contain_text(["Rejected by finance-1", "missed"])


def test_the_inbox_is_worked_through_by_keyboard(visit, site):
    first, second, third = (site.propose("store", text=text) for text in ("first", "second", "third"))
    page = visit(first)
    expect(rows(page)).to_have_count(3)
    read(page)
    page.keyboard.press("c")
    expect(card(page)).to_contain_text("Approved by owner")
    for key in "jjk":
        page.keyboard.press(key)
    expect(card(page)).to_contain_text("second")
    page.keyboard.press("r")
    expect(page.get_by_label("Message to the agent")).to_be_focused()
    page.keyboard.type("as asked")
    read(page)
    page.keyboard.press("Control+Enter")
    expect(card(page)).to_contain_text("Rejected by owner")
    page.keyboard.press("j")
    expect(card(page)).to_contain_text("third")
    page.keyboard.press("e")
    expect(field(page, "text")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="👍 Approve")).to_be_visible()

    site.settled(first)
    assert [args["text"] for _, args in site.effects.all()] == ["first"]
    assert site.get(f"/pauses/{second['id']}")["decisions"][0]["message"] == "as asked"
    assert site.get(f"/pauses/{third['id']}")["status"] == "open"


def test_filters_narrow_the_list(visit, site):
    page = visit(site.pause("support", REFUND))
    site.propose("store", text="Needle")
    site.pause("calculator", "6*7", interrupt=True)
    expect(rows(page)).to_have_count(3)
    field(page, "Reason").select_option("Interrupt")
    expect(rows(page).locator(".row-title")).to_have_text(["mult"])
    field(page, "Agent").select_option("support")
    press(page, "Clear filters")
    field(page, "Search").fill("needle")
    expect(rows(page).locator(".row-title")).to_have_text(["store"])


def test_an_inbox_of_many_pages_is_read_and_filtered_a_page_at_a_time(new_page, site):
    first, *_ = [site.propose("store", text=f"item-{number}") for number in range(6)]
    site.pause("calculator", "6*7", interrupt=True)
    page = new_page()
    page.route("**/api/pauses?*", lambda it: it.continue_(url=it.request.url.replace("limit=200", "limit=2")))
    page.goto(f"{site.url}/#token={site.token('owner')}&pause={first['id']}")
    expect(rows(page)).to_have_count(2)
    expect(page).to_have_title("(2+) Inbox · sayso")

    read(page)
    page.keyboard.press("C")
    expect(card(page)).to_contain_text("Approved by owner")
    page.keyboard.press("J")
    expect(rows(page)).to_contain_text(["item-1", "item-2"])
    press(page, "Show more")
    expect(rows(page)).to_contain_text(["item-1", "item-2", "item-3", "item-4"])
    expect(rows(page)).to_have_count(4)

    field(page, "Search").fill("ITEM-5")
    expect(rows(page)).to_contain_text(["item-5"])
    expect(rows(page)).to_have_count(1)
    field(page, "Agent").select_option("calculator")
    expect(page.get_by_text("No pause matches")).to_be_visible()
    field(page, "Search").fill("")
    expect(rows(page).locator(".row-title")).to_have_text(["mult"])


def test_at_phone_width_the_list_and_the_card_take_turns(visit, site):
    site.propose("store", text="small")
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    open_page(page, "Inbox")
    rows(page).tap()
    expect(page.get_by_role("list", name="Pauses")).to_be_hidden()
    approve(page)
    expect(card(page)).to_contain_text("Stored.")
    page.get_by_role("main").get_by_role("link", name="Inbox").tap()
    expect(rows(page)).to_contain_text("Approved by owner")
