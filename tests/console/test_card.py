import json

from playwright.sync_api import expect

from tests.console.agents import BOOKING, REFUND, REWRITE
from tests.console.moves import approve, card, confirm_edit, field, press
from tests.console.screens import SIDEWAYS

LARGE = 2**64 + 1


def test_the_card_has_what_a_stranger_needs(visit, site):
    pause = site.pause("support", REFUND)
    site.decide(pause, "approve", by="finance-1", note="Checked the photo.")
    page = visit(pause, who="finance-2")
    for text in [
        "Tool call from support",
        "Send money back to the card",
        "Refunds over $100 need two people from finance.",
        "amount249.0",
        "delivered3 days ago",
        REFUND,
        "Expires in",
        "1 of 2 approvals from finance",
        "Approved by finance-1",
        "Checked the photo.",
    ]:
        expect(card(page)).to_contain_text(text)
    expect(card(page).get_by_role("heading", level=3)).to_contain_text(["Facts", "Arguments"])
    assert card(page).get_by_role("button").all_inner_texts()[:2] == ["👍 Approve", "Edit"]
    approve(page)
    expect(card(page)).to_contain_text("Refunded $249.00 for order 4417.")
    assert site.effects.names() == ["refund"]


def test_an_expired_pause_says_that_nothing_ran(visit, site):
    [pause] = site.get("/pauses", run=site.run("hasty", "Store it.")["id"], status="all")["items"]
    page = visit(pause)
    expect(card(page)).to_contain_text("Nobody decided in time, so the call did not run.")
    expect(card(page).get_by_role("button")).to_have_count(0)
    assert site.effects.all() == []


def test_a_model_request_that_a_spent_budget_holds_back_is_approved(visit, site):
    thread = site.pause("spender", "Tidy the archive.")["thread"]
    pause = site.pause("spender", "Just sum up.", thread=thread, if_paused="abort")
    page = visit(pause)
    expect(card(page)).to_contain_text("Next model request")
    expect(card(page).get_by_role("button")).to_have_text(["👍 Approve", "Top up", "Stop run", "Add note"])
    approve(page)
    assert site.settled(pause)["output"] == "Finished."


def test_whoever_started_a_run_is_told_that_others_decide(visit, site):
    page = visit(site.pause("support", REFUND))
    expect(card(page)).to_contain_text("You started this run, so someone else from finance has to decide.")
    expect(card(page).get_by_role("button")).to_have_count(0)


def test_an_edit_that_needs_a_second_reviewer_leads_to_its_new_pause(visit, site):
    page = visit(site.pause("support", REFUND), who="finance-1")
    press(page, "Edit")
    field(page, "amount").fill("200.5")
    confirm_edit(page)
    page.get_by_role("link", name="Open the pause that took its place").click()
    expect(card(page)).to_contain_text("1 of 2 approvals")
    expect(card(page).locator("ins")).to_have_text("200.5")
    expect(page.get_by_role("button", name="👍 Approve")).to_have_count(0)
    assert site.effects.all() == []


def test_a_second_reviewer_agrees_with_a_response(visit, site):
    pause = site.pause("support", REFUND)
    site.decide(pause, "respond", by="finance-1", result={"voucher": LARGE})
    press(visit(pause, who="finance-2"), "Agree with finance-1")
    assert str(LARGE) in site.settled(pause)["output"]
    assert site.effects.all() == []


def test_nested_lists_enums_and_flags_are_edited_in_a_form(visit, site):
    pause = site.pause("support", BOOKING)
    page = visit(pause)
    press(page, "Edit")
    field(page, "cabin").select_option("business")
    press(page, "Move flights 2 up")
    press(page, "Remove payment_methods 1")
    press(page, "Add to payment_methods")
    field(page, "payment_methods 2 amount").fill("120")
    field(page, "insurance").check()
    press(page, "Set remark")
    field(page, "remark").fill("Window seat")
    confirm_edit(page)
    site.settled(pause)
    booked = {"cabin": "business", "flights": ["SA039", "SA136"], "amounts": [5, 120], "insurance": True}
    assert site.effects.all() == [("book_reservation", booked | {"remark": "Window seat"})]


def test_errors_stand_beside_their_field_and_the_pause_stays_open(visit, site):
    pause = site.pause("support", BOOKING)
    page = visit(pause)
    press(page, "Edit")
    field(page, "total_baggages").fill("1.5")
    press(page, "Review changes")
    expect(field(page, "total_baggages")).to_have_accessible_description(
        "Enter a whole number, such as 1200."
    )
    field(page, "total_baggages").fill("1")
    field(page, "flights 2 date").fill("tomorrow")
    press(page, "Review changes")
    expect(field(page, "flights 2 date")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "flights 2 date")).to_be_focused()
    expect(field(page, "total_baggages")).to_have_value("1")
    expect(page.get_by_role("alert").last).to_contain_text("flights 2 date: ")
    assert site.get(f"/pauses/{pause['id']}")["status"] == "open"


def test_types_and_large_integers_survive_an_edit_in_both_views(visit, site):
    data = {"text": "5", "whole": 5, "real": 5.0, "large": -LARGE, "none": None, "__proto__": [True, "true"]}
    pause = site.propose("store", text="007", number=LARGE, data=data)
    page = visit(pause)
    for text in [f"number{LARGE}", 'text"5"', "whole5", "real5.0", f"large-{LARGE}"]:
        expect(card(page)).to_contain_text(text)
    press(page, "Edit")
    field(page, "number").fill(str(LARGE + 2))
    press(page, "JSON")
    as_json = field(page, "Arguments as JSON")
    typed = as_json.input_value()
    as_json.fill(typed[:-1])
    press(page, "Form")
    expect(page.get_by_role("alert")).to_contain_text("This is not JSON")
    as_json.fill(typed.replace('"007"', '"008"'))
    press(page, "Form")
    press(page, "Review changes")
    expect(card(page).locator("ins")).to_have_text(['"008"', str(LARGE + 2)])
    press(page, "Approve with changes")
    site.settled(pause)
    [(_, stored)] = site.effects.all()
    assert json.dumps(stored) == json.dumps({"text": "008", "number": LARGE + 2, "data": data})


def test_editing_one_line_keeps_windows_line_ends(visit, site):
    pause = site.propose("store", text="one\r\ntwo\r\n")
    page = visit(pause)
    press(page, "Edit")
    field(page, "text").fill("one\nthree\n")
    confirm_edit(page)
    site.settled(pause)
    assert site.effects.all()[0][1]["text"] == "one\r\nthree\r\n"


def test_escapes_html_and_hidden_characters_show_as_text_in_full(visit, site):
    hostile = "<img src=x onerror=alert(1)>\x1b[2J\u202egnp.exe\u200b\xa0\U000e0041\x00"
    shown = "<img src=x onerror=alert(1)>‹U+001B›[2J‹U+202E›gnp.exe‹U+200B›‹U+00A0›‹U+E0041›‹U+0000›"  # noqa: RUF001
    pause = site.propose("store", text="x" * 50_000 + hostile, data={hostile: [hostile]})
    page = visit(pause)
    expect(card(page).locator(".long-text")).to_have_text("x" * 50_000 + shown)
    expect(card(page).get_by_role("term").last).to_have_text(shown)
    expect(card(page).locator(".items")).to_have_text(shown)
    assert not set(page.locator("body").text_content()) & set("\x1b\u202e\u200b\U000e0041\x00")
    press(page, "Edit")
    field(page, "number").fill("1")
    press(page, "JSON")
    assert "\\u202egnp.exe\\u200b" in field(page, "Arguments as JSON").input_value()
    confirm_edit(page)
    site.settled(pause)
    assert site.effects.all()[0][1]["data"] == {hostile: [hostile]}


def test_an_mcp_edit_reads_as_a_diff_and_annotations_as_a_claim(visit, site):
    file = site.folder / "returns.md"
    file.write_text("# Returns\nItems may go back within 14 days.\n")
    pause = site.pause("editor", REWRITE)
    page = visit(pause)
    expect(card(page).locator("del mark")).to_have_text("14")
    expect(card(page).locator("ins")).to_have_text("Items may go back within 30 days.")
    claim = card(page).locator(".part", has_text="Server's claim")
    expect(claim).to_contain_text("destructive")
    expect(claim).to_contain_text("it grants nothing")
    press(page, "Edit")
    field(page, "edits 1 newText").fill("# Returns\nItems may go back within 21 days.")
    confirm_edit(page)
    site.settled(pause)
    assert "21 days" in file.read_text()


def test_a_rejection_carries_its_message_to_the_agent(visit, site):
    pause = site.propose("store", text="secret")
    page = visit(pause)
    press(page, "Reject")
    page.get_by_label("Message to the agent").fill("Not that one.")
    press(page, "Reject")
    expect(card(page)).to_contain_text("Rejected by owner")
    assert "Not that one." in site.settled(pause)["output"]
    assert site.effects.all() == []


def test_a_response_stands_as_the_result(visit, site):
    pause = site.propose("store")
    page = visit(pause)
    press(page, "Respond")
    page.get_by_role("textbox", name="Result").fill(f"[{LARGE}]")
    page.get_by_label("Read it as JSON").check()
    press(page, "Send response")
    site.settled(pause)
    assert site.get(f"/pauses/{pause['id']}")["call"]["result"] == [LARGE]
    assert site.effects.all() == []


def test_always_allow_covers_the_tool_in_its_thread(visit, site):
    pause = site.propose("store", text="first")
    page = visit(pause)
    press(page, "Always allow")
    press(page, "Approve and always allow")
    site.settled(pause)
    again = json.dumps({"name": "store", "args": {"text": "second"}})
    assert site.run("support", again, thread=pause["thread"])["status"] == "done"
    assert site.effects.names() == ["store", "store"]


def test_an_unknown_outcome_has_its_own_choices_and_no_approve(visit, site):
    pause = site.propose("wire", amount=900)
    page = visit(pause)
    expect(card(page).get_by_role("button")).to_contain_text(
        ["It happened", "It did not happen", "I cannot tell", "Stop run"]
    )
    expect(card(page).get_by_role("button")).to_have_count(4)
    page.keyboard.press("c")
    page.get_by_role("button", name="It happened").click()
    page.get_by_role("textbox", name="Result").fill("Seen on the statement.")
    press(page, "Record result")
    assert "Seen on the statement." in site.settled(pause)["output"]
    assert site.effects.names() == ["wire"]


def test_a_loop_is_shown_on_the_card(visit, site):
    page = visit(site.pause("poller", "Wait for the build."))
    expect(card(page).locator(".loop li")).to_have_text(['poll(job: "build") → "pending"'] * 2)


def test_a_change_of_spacing_can_be_seen_in_a_diff(visit, site):
    change = {"old": "\tgo()\nend \na b", "new": "    go()\nend\na  b"}
    page = visit(site.propose("store", data=change))
    expect(card(page).locator("del")).to_have_text(["⇥ go()", "end·", "a b"])
    expect(card(page).locator("ins")).to_have_text(["····go()", "end", "a ·b"])


def test_on_the_narrowest_phone_no_number_is_broken_and_the_reader_is_named(visit, site):
    row = {"name": "A passenger with a long name", "born": "1990-04-05", "bags": 12, "fare": 1234567.891}
    data = {"a_rather_long_name": {"another_long_name": {"number": LARGE, "rows": [row, row]}}}
    page = visit(site.propose("store", data=data), viewport={"width": 320, "height": 640})
    expect(page.get_by_role("banner").get_by_text("owner")).to_be_visible()
    for width in (320, 390, 800):
        page.set_viewport_size({"width": width, "height": 640})
        lines = card(page).locator(".number").evaluate_all("all => all.map(it => it.getClientRects().length)")
        assert set(lines) == {1}
        assert not page.evaluate(SIDEWAYS)
