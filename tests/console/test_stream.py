"""The console when its event stream is refused, or comes back from a ledger that was restored."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.console.moves import answer, approve, card, send


def copy(source, target):
    with closing(sqlite3.connect(source)) as read, closing(sqlite3.connect(target)) as written:
        read.backup(written)


def test_after_a_restore_the_console_starts_over_and_drops_what_the_ledger_has_lost(visit, site, tmp_path):
    page = visit()
    page.get_by_role("switch", name="Tool Interrupt").check()
    send(page, "10*5")
    expect(card(page, "mult")).to_be_visible()
    copy(site.folder / "ledger.db", tmp_path / "backup.db")
    approve(page, "mult")
    expect(answer(page)).to_contain_text("50")

    site.stop()
    try:
        copy(tmp_path / "backup.db", site.folder / "ledger.db")
    finally:
        site.start()
    expect(page.get_by_text("Approved by owner")).to_have_count(0)
    approve(page, "mult")
    expect(answer(page)).to_contain_text("50")


def test_a_request_that_is_told_to_wait_is_sent_again(visit):
    page = visit()
    error = {"code": "too_many", "message": "Slow down.", "fields": {}}
    refusal = {"status": 429, "headers": {"Retry-After": "1"}, "json": {"error": error}}
    page.route("**/api/runs", lambda route: route.fulfill(**refusal), times=1)
    send(page, "6*7")
    expect(answer(page)).to_contain_text("42")
