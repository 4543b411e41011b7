"""A queue of recorded airline calls, cleared by keyboard from the cards alone.

SAYSO_AIRLINE_PAUSES=100 makes it a full one.
"""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.console.moves import card, read, rows
from tests.console.screens import faults_on

PAUSES = int(os.environ.get("SAYSO_AIRLINE_PAUSES", "4"))


def replay(site, recordings, label):
    """Puts the recorded calls to the gate, and yields the pause of each that writes, with the earlier look-ups."""
    for number, line in enumerate(recordings):
        made, earlier = [], []
        for message in json.loads(line)["messages"]:
            made += [each["function"] for each in message.get("tool_calls") or ()]
            if message["role"] == "user":
                request = message["content"]
            if message["role"] != "tool":
                continue
            function = made.pop(0)
            body = {"agent": "airline", "thread": f"{label}-{number}", "request": request, "claim": "c"}
            body |= {"name": function["name"], "args": json.loads(function["arguments"])}
            call = site.api.post("/calls", json=body).raise_for_status().json()
            if not call["pause"]:
                earlier.append(call["args"])
                site.api.post(
                    f"/calls/{call['id']}/result", json={"claim": "c", "result": message["content"]}
                )
            else:
                yield call["pause"] | {"earlier": [*earlier]}


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (390, 844)], ids=["desktop", "phone"])
def test_the_queue_is_cleared_by_keyboard_from_the_cards_alone(
    new_page, site, axe, shared_data, width, height
):
    recordings = (shared_data / "tau-airline.jsonl").read_text().splitlines()
    queue = {}
    for pause in replay(site, recordings, width):
        queue[pause["id"]] = pause  # a call that is repeated while it waits joins its pause
        if len(queue) == PAUSES:
            break
    page = new_page(viewport={"width": width, "height": height})
    page.add_init_script(path=axe)
    page.goto(f"{site.url}/#token={site.token('finance-1')}")
    expect(rows(page)).to_have_count(PAUSES)
    if not card(page).count():
        page.keyboard.press("j")

    faults, meant = [], []
    for number, (id, pause) in enumerate(queue.items()):
        expect(page.locator(".detail-head")).to_contain_text(id[:8])
        read(page)
        seen = card(page).locator(".evidence > [open]").all_text_contents()
        reservation = pause["shown"]["args"].get("reservation_id")
        if {"reservation_id": reservation} in pause["earlier"]:
            assert f"reservation_id{reservation}" in seen[0]
        expect(card(page).get_by_role("heading", name="Arguments")).to_be_in_viewport()
        if number % 10 == 0:
            faults += faults_on(page, f"airline-{number}")
        meant.append("reject" if any("cabinbasic_economy" in record for record in seen) else "approve")
        if meant[-1] == "reject":
            page.keyboard.press("r")
            page.keyboard.type("Basic economy.")
            page.keyboard.press("Control+Enter")
            expect(card(page)).to_contain_text("Rejected by")
        else:
            page.keyboard.press("c")
        page.keyboard.press("j")

    expect(page).to_have_title("Inbox · sayso")
    assert [[vote["type"] for vote in site.get(f"/pauses/{id}")["decisions"]] for id in queue] == [
        [each] for each in meant
    ]
    assert not faults, "\n".join(faults)
