import csv
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.console.moves import field, open_page, press


@pytest.fixture
def page(visit, site):
    """The history, at a run whose call was edited."""
    pause = site.propose("store", text="before")
    site.decide(pause, "edit", args={"text": "after"}, by="finance-1", note="A typo.")
    site.settled(pause)
    page = visit()
    open_page(page, "History")
    return page


def test_a_timeline_shows_each_change_as_before_and_after(page):
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline).to_contain_text("Edited by finance-1")
    expect(timeline).to_contain_text("A typo.")
    expect(timeline.locator("del")).to_have_text("before")
    expect(timeline.locator("ins")).to_have_text("after")
    timeline.locator("summary").first.click()
    expect(timeline).to_contain_text("is on the policy's ask list")


def test_runs_are_filtered_and_kept_live(page, site):
    field(page, "Status").select_option("Paused")
    expect(page.get_by_text("No run matches")).to_be_visible()
    site.pause("calculator", "8*9", interrupt=True)
    expect(page.get_by_role("list", name="Runs").get_by_role("link")).to_contain_text(["8*9"])


def test_a_run_is_exported_as_json_lines_and_csv(page):
    def exported(format):
        with page.expect_download() as download:
            press(page, f"Export this run as {format}")
        return download.value.path().read_text(encoding="utf-8-sig").splitlines()

    [entry] = map(json.loads, exported("JSON Lines"))
    assert (entry["proposed"]["args"]["text"], entry["args"]["text"]) == ("before", "after")
    [row] = csv.DictReader(exported("CSV"))
    assert (row["decision"], row["decided_by"]) == ("edit", "finance-1")


def test_a_list_that_fails_to_load_says_so_and_tries_again(visit):
    page = visit()
    page.route("**/api/runs?*", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    open_page(page, "History")
    expect(page.get_by_role("alert")).to_contain_text("status 502")
    page.unroute("**/api/runs?*")
    page.get_by_role("alert").get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_runs_are_exported_as_a_workbook_and_a_failure_can_be_dismissed(page):
    field(page, "Rows in the export of these runs").select_option("Runs")
    with page.expect_download() as download:
        press(page, "Export these runs as XLSX")
    with zipfile.ZipFile(download.value.path()) as book:
        assert b'name="Runs"' in book.read("xl/workbook.xml")

    page.evaluate(
        """() => {
            const real = fetch;
            const body = new ReadableStream({ pull: (stream) => stream.error(new TypeError("Failed to fetch")) });
            window.fetch = async (url, options) => url.includes("export") ? new Response(body) : real(url, options);
        }"""
    )
    press(page, "Export these runs as CSV")
    notice = page.get_by_role("complementary", name="Notices").get_by_role("alert")
    expect(notice).to_contain_text("sayso-history-runs.csv was not saved. The answer was cut off")
    press(notice, "Dismiss")
    expect(notice).to_have_count(0)


def test_a_chain_of_edits_shows_each_once_and_none_after_its_thread_is_erased(visit, site):
    pause = site.pause("treasurer", "Pay.")
    for by, amount in (("finance-1", 2000), ("finance-2", 1500)):
        site.decide(pause, "edit", args={"amount": amount}, by=by)
        [pause] = site.settled(pause)["pauses"]
    page = visit(pause, timezone_id="Asia/Tokyo", locale="en-US")
    expect(page.locator(".vote del")).to_have_text(["900", "2000"])  # before the last approval too
    site.decide(pause, "approve", by="finance-3")
    site.settled(pause)
    places = (f"{site.url}/#/inbox/{pause['id']}", f"{site.url}/#/history/{pause['run']}")
    for place in places:
        page.goto(place)
        expect(page.locator(".vote del")).to_have_text(["900", "2000"])
        expect(page.locator(".vote ins")).to_have_text(["2000", "1500"])
        expect(page.locator(".vote").last).to_contain_text(re.compile(r"Approved by finance-3.*GMT\+9"))

    site.api.delete(f"/threads/{pause['thread']}").raise_for_status()
    for place in reversed(places):  # the page that is open, and then one whose pause the tab has read before
        page.goto(place)
        expect(page.get_by_role("note")).to_contain_text(re.compile(r"erased by owner on .*GMT\+9"))
        expect(page.get_by_text("Edited by")).to_have_count(2)
        expect(page.locator("del, ins")).to_have_count(0)
        expect(page.locator(".detail")).not_to_contain_text("null")


def test_an_erased_thread_leaves_the_open_inbox_with_its_row_and_its_draft(visit, site):
    pause = site.propose("store", text="Lake Road 7")
    page = visit(pause)
    press(page, "Edit")
    field(page, "text").fill("Lake Road 9")
    site.decide(pause, "approve", by="finance-1")
    site.settled(pause)
    expect(page.get_by_role("main")).to_contain_text("before you decided")

    site.api.delete(f"/threads/{pause['thread']}").raise_for_status()
    expect(page.get_by_role("note")).to_contain_text("erased by owner")
    expect(page.get_by_role("main")).not_to_contain_text("Lake Road")
    assert "Lake Road" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_run_is_stopped_with_a_note(visit, site):
    site.propose("store", text="x")
    page = visit()
    open_page(page, "History")
    press(page, "Stop with a note")
    field(page, "Note for the record optional").fill("A duplicate.")
    press(page, "Stop the run")
    expect(page.locator(".timeline")).to_contain_text(re.compile(r"Stopped by owner\s*Note A duplicate\."))
