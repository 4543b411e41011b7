"""The tutorial, followed from the installed wheel.

With SAYSO_SCREENSHOTS=docs/images it retakes its pictures. The Approve button needs an emoji font for that.
"""

import os
import re
import shlex

from playwright.sync_api import expect

from tests.console.moves import answer, approve, card, confirm_edit, field, open_page, press, rows, send
from tests.console.site import OWNER, ROOT, Site

PAGE = (ROOT / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def follow(site, commands):
    """What each command prints. The test starts the server itself, on a free port."""
    return [site.sayso(*shlex.split(line)[1:]) for line in commands.splitlines() if "serve" not in line]


def picture(page, name):
    if folder := os.environ.get("SAYSO_SCREENSHOTS"):
        page.wait_for_timeout(1000)
        page.screenshot(path=f"{folder}/{name}.png")


def test_the_tutorial_does_what_it_says(installed, new_page, tmp_path):
    site, refunds, size = Site(installed, tmp_path), tmp_path / "refunds.txt", {"width": 1280, "height": 720}
    [shop], [asking, with_rule], [first, all_three] = blocks("python"), blocks("toml"), blocks("text")
    _, check, make_tokens, read_record = blocks("sh")
    (tmp_path / "shop.py").write_text(shop)
    (tmp_path / "sayso.toml").write_text(asking)
    follow(site, check)
    site.start()
    try:
        page = new_page(viewport=size, timezone_id="UTC")
        page.goto(f"{site.url}/#token={OWNER}")
        send(page, "Refund $80 for order A-17")
        expect(card(page, "refund")).to_be_visible()
        picture(page, "pause")
        assert not refunds.exists()
        approve(page)
        expect(answer(page)).to_contain_text("Refunded $80")
        assert refunds.read_text() == first

        site.stop()
        (tmp_path / "sayso.toml").write_text(with_rule)
        tokens = follow(site, make_tokens)
        site.start()
        page.reload()
        send(page, "Refund $20 for order B-2")
        expect(answer(page)).to_contain_text("Refunded $20")
        send(page, "Refund $900 for order C-3")
        expect(card(page, "refund")).to_contain_text("from finance has to decide")

        private = new_page(viewport=size, timezone_id="UTC")
        private.goto(site.url)
        for token in tokens:
            private.locator("input[name=token]").fill(token)
            private.keyboard.press("Enter")
            if token == tokens[0]:
                press(card(private), "Edit")
                field(private, "amount").fill("600")
                confirm_edit(private)
                expect(card(page)).to_contain_text("600")
                press(private, "Sign out")
        rows(private).filter(has_text="600").click()
        expect(card(private).get_by_role("button", name="Approve")).to_be_visible()
        picture(private, "inbox")
        approve(private)
        expect(answer(page)).to_contain_text("Refunded $600")
        assert refunds.read_text() == all_three

        open_page(page, "History")
        page.get_by_role("list", name="Runs").get_by_role("link").filter(has_text="Edited").click()
        expect(page.get_by_role("region", name="Timeline")).to_contain_text("Edited by finance-1")
        picture(page, "history")
        log, _, verified = follow(site, read_record)
        assert re.findall(r"^   [\d-]{10} [\d:]{8} \S+  (finance.*)", log, re.MULTILINE) == [
            "finance-1 (finance) edited: amount: 900 → 600",
            "finance-2 (finance) approved",
        ]
        assert "The ledger verifies" in verified
        assert (tmp_path / "refunds.xlsx").exists()
    finally:
        site.stop()
