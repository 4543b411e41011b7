import csv
import json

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
