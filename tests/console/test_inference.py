import pytest
from playwright.sync_api import expect

from tests.console.moves import answer, approve, card, confirm_edit, field, pick, press, send


def switch(page, name):
    return page.get_by_role("switch", name=name)


def test_with_the_toggle_off_nothing_pauses(visit):
    page = visit()
    expect(page.get_by_text("Offline model")).to_be_visible()
    expect(switch(page, "Tool Interrupt")).not_to_be_checked()
    send(page, "2-10*5")
    expect(answer(page)).to_contain_text("-48")
    expect(page.locator(".call summary")).to_contain_text(["mult", "sub"])
    expect(page.locator(".call-result")).to_contain_text(["50", "-48"])
    expect(page.get_by_text("Approved by")).to_have_count(0)


def test_approving_each_call_gives_the_same_answer(visit):
    page = visit()
    switch(page, "Tool Interrupt").check()
    send(page, "2-10*5")
    approve(page, "mult")
    approve(page, "sub")
    expect(answer(page)).to_contain_text("-48")
    expect(page.get_by_text("Approved by owner")).to_have_count(2)


def test_an_edit_changes_the_answer_and_leaves_a_receipt(visit):
    page = visit()
    switch(page, "Tool Interrupt").check()
    send(page, "2-10*5")
    press(card(page, "mult"), "Edit")
    field(page, "a").fill("5")
    field(page, "b").fill("2")
    confirm_edit(page)
    approve(page, "sub")
    expect(answer(page)).to_contain_text("-8")
    receipt = page.get_by_role("listitem").filter(has_text="Edited by owner").last
    expect(receipt.locator("del")).to_have_text(["10", "5"])
    expect(receipt.locator("ins")).to_have_text(["5", "2"])


def test_the_checklist_pauses_only_what_is_ticked(visit):
    page = visit()
    switch(page, "Tool Interrupt").check()
    page.get_by_text("All tools").click()
    page.get_by_role("checkbox", name="sub").first.check()
    send(page, "2-10*5")
    approve(page, "sub")
    expect(answer(page)).to_contain_text("-48")
    expect(page.get_by_text("Approved by")).to_have_count(1)


def test_a_double_click_does_not_approve_the_next_call(visit):
    page = visit()
    switch(page, "Tool Interrupt").check()
    send(page, "2-10*5")
    approve(page, "mult")
    card(page, "sub").get_by_role("button", name="👍 Approve").dispatch_event("click", {"detail": 2})
    press(card(page, "sub"), "Stop run")
    press(card(page, "sub"), "Stop run")
    expect(page.get_by_role("status").get_by_text("Stopped by owner")).to_be_visible()
    expect(page.get_by_text("Approved by")).to_have_count(1)


def test_a_worker_is_swapped_from_a_list(visit):
    page = visit()
    pick(page, "calculator-meta")
    switch(page, "Agent Interrupt").check()
    send(page, "14*13")
    press(card(page), "Edit")
    field(page, "worker").select_option("estimator")
    confirm_edit(page)
    expect(answer(page)).to_contain_text("200")
    expect(page.locator(".nested .call-result")).to_have_text("→ 200")
    expect(page.locator("del, ins")).to_have_text(["exact", "estimator"])


def test_a_plan_is_edited_and_reordered(visit, site):
    page = visit()
    pick(page, "calculator-planner-executor")
    switch(page, "Plan review").check()
    send(page, "2-10*5")
    press(card(page), "Edit")
    [pause] = site.get("/pauses")["items"]
    field(page, "steps 1").fill("3*4")
    field(page, "steps 2").fill("This one goes.")
    press(page, "Add to steps")
    field(page, "steps 3").fill("1+1")
    press(page, "Remove steps 2")
    press(page, "Move steps 2 up")
    confirm_edit(page)
    expect(page.locator(".plan-step")).to_have_text(["Step 1 1+1", "Step 2 3*4"])
    expect(page.locator(".call-result")).to_contain_text(["2", "12"])
    assert site.get(f"/runs/{pause['run']}/calls")["items"][0]["args"] == {"steps": ["1+1", "3*4"]}


def test_a_critics_score_is_shown(visit):
    page = visit()
    pick(page, "calculator-react-critic")
    send(page, "2-10*5")
    expect(page.locator(".critique").last).to_contain_text("· passed")


def test_a_top_up_raises_the_budget_and_the_run_goes_on(visit):
    page = visit()
    pick(page, "spender")
    send(page, "Spend it.")
    usage = page.get_by_role("group", name="Usage")
    expect(card(page)).to_contain_text("1,200 of 1,000 tokens")
    press(card(page), "Top up")
    field(page, "Tokens to add").fill("5,000")
    press(page, "Top up and approve")
    expect(page.get_by_role("alert")).to_contain_text("whole number")
    field(page, "Tokens to add").fill("5000")
    press(page, "Top up and approve")
    expect(answer(page)).to_have_text("Finished.")
    expect(usage).to_contain_text("1,800 of 6,000 tokens")
    expect(page.get_by_text("topped up by 5,000 tokens")).to_be_visible()


def test_text_shows_while_it_is_being_written(visit, site):
    page = visit()
    pick(page, "hesitant")
    send(page, "Take your time.")
    expect(page.locator(".reply")).to_have_text("The first half,")
    (site.folder / "go-on").touch()
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    expect(page.locator(".reply")).to_have_text(["The first half, and the second."])


def test_the_text_so_far_outlasts_a_reload_and_a_stop(visit, site):
    (site.folder / "go-on").unlink(missing_ok=True)
    page = visit()
    pick(page, "hesitant")
    send(page, "Take your time.")
    expect(page.locator(".writing")).to_have_text("The first half,")
    page.reload()
    expect(page.locator(".writing")).to_have_text("The first half,")
    press(page, "Stop")
    for _ in ("as it happens", "as it is stored"):
        expect(page.get_by_role("group", name="Usage")).to_contain_text("est.")
        expect(page.locator(".reply")).to_contain_text("Cut off")
        expect(page.locator(".reply .markdown")).to_have_text(["The first half,"])
        page.reload()


def test_an_earlier_thread_reopens_with_its_pause_and_goes_on(visit, site):
    site.pause("calculator", "6*7", interrupt=True)
    page = visit()
    page.get_by_role("list", name="Threads").get_by_text("6*7").first.click()
    page.reload()
    approve(page, "mult")
    expect(answer(page)).to_contain_text("42")
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    switch(page, "Tool Interrupt").uncheck()
    send(page, "1+2")
    expect(page.locator(".input")).to_have_text(["6*7", "1+2"])
    expect(answer(page)).to_contain_text("3")


def test_a_graphs_own_question_is_answered(visit):
    page = visit()
    pick(page, "curious")
    send(page, '{"topic": "the launch"}')
    expect(card(page)).to_contain_text("When is the launch?")
    press(card(page), "Answer")
    page.get_by_role("textbox", name="Answer").fill("On Friday")
    press(page, "Send answer")
    expect(answer(page)).to_contain_text("dateOn Friday")


def test_a_failed_run_says_why_and_resumes(visit):
    page = visit()
    pick(page, "flaky")
    send(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("The provider refused the request.")
    press(page, "Resume")
    expect(answer(page)).to_have_text("Back again.")


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_pause_and_its_draft_outlast_a_restart_of_the_server(visit, site, kill):
    page = visit()
    switch(page, "Tool Interrupt").check()
    send(page, "10*5")
    press(card(page, "mult"), "Edit")
    field(page, "a").fill("7")
    press(page, "Review changes")
    expect(card(page).locator("ins")).to_have_text("7")
    site.stop(kill=kill)
    try:
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        press(page, "Approve with changes")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    finally:
        site.start()
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    expect(page.get_by_role("alert")).to_contain_text("The server is back")
    press(page, "Approve with changes")
    expect(answer(page)).to_contain_text("35")


def test_answers_are_markdown_with_no_html_script_or_remote_image(visit):
    page = visit()
    pick(page, "support")
    send(
        page,
        "**Bold** 2*3*4 &amp; `a<b` <img src=x onerror=alert(1)> ![cat](https://example.invalid/cat.png) "
        "[bad](javascript:alert(1)) [good](https://example.invalid/)\n\n| a | b |\n|---|---|\n| 1 | 2 |",
    )
    reply = answer(page)
    expect(reply.locator("strong")).to_have_text("Bold")
    expect(reply).to_contain_text("2*3*4 & a<b <img src=x onerror=alert(1)>")
    expect(reply.get_by_role("cell")).to_have_text(["1", "2"])
    expect(reply.locator("img")).to_have_count(0)
    expect(reply.get_by_role("link")).to_have_text(["[image not loaded: cat]", "good"])


UNCHANGED = [
    "2**3 + 2**4",
    "5~10 days, 20~30",
    "__init__.py and _private_",
    "logs/*.log and tmp/*.bak",
    "*.log,*.bak and **/src/**",
    r"C:\me\_data and \\server\share\.git",
    "table[0](1.5)",
    "[1]: /var/log/app.log",
    "007. Bond",
    "| a |\n|---|\n| 1 | 2 |",
]


def test_markdown_changes_no_number_or_path_and_the_raw_text_is_at_hand(visit, site):
    text = "\n\n".join([*UNCHANGED, "*Some* (**more**), ~~less~~.", "3. third\n7. seventh"])
    page = visit(permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}/#/inference/{site.run('support', text)['thread']}")
    for each in UNCHANGED:
        expect(answer(page)).to_contain_text(each)
    expect(answer(page).locator("em, strong, s")).to_have_text(["Some", "more", "less"])
    expect(answer(page).get_by_role("listitem").last).to_have_attribute("value", "7")
    press(answer(page), "Raw text")
    assert answer(page).locator(".long-text").text_content() == text
    press(answer(page), "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == text


def test_a_second_tab_leaves_the_first_unchanged_and_a_reload_keeps_the_message(visit, site):
    page = visit()
    switch(page, "Tool Interrupt").check()
    field(page, "Message").fill("6*7")
    other = page.context.new_page()
    other.goto(site.url)
    pick(other, "support")
    page.reload()
    expect(field(page, "Agent")).to_have_value("calculator")
    expect(field(page, "Message")).to_have_value("6*7")
    expect(switch(page, "Tool Interrupt")).to_be_checked()

    page.get_by_text("All tools").click()
    page.goto(f"{site.url}/#/inbox")  # a script error on leaving the open checklist would fail the test
    page.get_by_role("searchbox").click()


def test_text_that_is_typed_while_a_message_is_on_its_way_stays(visit):
    page = visit()
    held = []
    page.route("**/api/runs", lambda route: held.append(route))
    for sent, answered in [("6*7", "42"), ("1+2", "3")]:
        with page.expect_request("**/api/runs"):
            send(page, sent)
        page.keyboard.type("next")
        held.pop().continue_()
        expect(answer(page)).to_contain_text(answered)
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        expect(field(page, "Message")).to_have_value("next")


def test_word_that_the_server_is_away_goes_when_it_is_back(new_page, site):
    page = new_page()
    for path in ("events?*", "runs"):
        page.route(f"**/api/{path}", lambda route: route.abort())
    page.goto(f"{site.url}/#token={site.token('owner')}")
    send(page, "6*7")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute_all()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(field(page, "Message")).to_have_value("6*7")


def test_a_thread_shows_whose_it_is_and_only_the_controls_that_the_reader_may_use(visit, site):
    theirs = visit(who="colleague")
    pick(theirs, "support")
    send(theirs, "Mine.")
    expect(answer(theirs)).to_have_text("Mine.")
    site.run("support", "An admin's.", thread=theirs.url.split("/")[-1])
    expect(theirs.locator(".input")).to_have_text(["Mine.", "ownerAn admin's."])

    theirs.goto(f"{site.url}/#/inference/{site.propose('store')['thread']}")
    expect(card(theirs)).to_be_visible()
    expect(theirs.locator(".detail-head")).to_contain_text("Started by owner")
    expect(theirs.locator(".row[aria-current=true]")).to_contain_text("Started by owner")
    expect(theirs.get_by_text("This is someone else's thread.")).to_be_visible()
    expect(field(theirs, "Message")).to_have_count(0)
    expect(theirs.get_by_role("button", name="Stop", exact=True)).to_have_count(0)


def test_a_switch_that_is_turned_during_a_run_applies_from_its_next_call(visit, site):
    page = visit()
    pick(page, "poller")
    send(page, "Is it built?")
    expect(card(page)).to_be_visible()
    [run] = site.get("/runs", status="paused")["items"]
    with page.expect_response("**/switches"):
        switch(page, "Tool Interrupt").check()
    page.reload()
    expect(switch(page, "Tool Interrupt")).to_be_checked()

    site.decide(run["pauses"][0], "approve")
    expect(card(page)).to_contain_text("Tool Interrupt is on.")
    with page.expect_response("**/switches"):
        switch(page, "Tool Interrupt").uncheck()
    expect(switch(page, "Tool Interrupt")).not_to_be_checked()
    assert site.get(f"/runs/{run['id']}")["interrupt"] is False
