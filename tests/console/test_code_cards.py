"""The cards of a coding agent, whose caller runs each call itself."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

import sayso
from sayso.gate.caller import CallRequest
from sayso.gate.external import ExternalGate
from sayso.gate.external_agent import ExternalTerms
from tests.console.agents import PATCH
from tests.console.moves import approve, card, field, open_page, press, read, rows


def texts(place, selector):
    return place.locator(selector).all_text_contents()


def test_a_command_is_shown_whole_under_its_request_with_the_part_that_paused_it(visit, site):
    line = "ls '😀 <b>' && npm test\n\n  rm -r \u202ebuild"
    page = visit(site.call("Bash", command=line, workdir="web", timeout=5)["pause"])
    assert texts(page, ".part > h3") == ["Request", "command", "Folder", "Arguments"]
    spelt = "‹U+202E›"  # noqa: RUF001
    assert texts(page, ".code-line") == line.replace("\u202e", spelt).split("\n")
    assert texts(page, ".code-line mark") == ["npm test", f"rm -r {spelt}build"]
    expect(card(page)).to_contain_text("web (workdir), from /work/shop")
    assert texts(page, ".entry") == ["workdirweb", "timeout5"]


def test_the_file_tools_of_each_client_show_diffs_and_every_other_argument(visit, site):
    edit = {"old_string": "a\nb", "new_string": "a\nc"}
    cases = [
        ("Edit", {"file_path": "x.py", **edit, "replace_all": True}, ["b"], ["c"], "replace_alltrue"),
        ("MultiEdit", {"file_path": "x.py", "edits": [edit, edit]}, ["b", "b"], ["c", "c"], "x.py"),
        ("replace", {"file_path": "x.py", **edit, "instruction": "Rename"}, ["b"], ["c"], "Rename"),
        ("write_file", {"file_path": "y.py", "content": "-a\nb"}, [], ["-a", "b"], "y.py"),
        ("apply_patch", {"command": PATCH}, ["-DAYS = 14"], ["+DAYS = 30"], "*** Delete File: old.py"),
    ]
    page = visit()
    for name, args, removed, added, also in cases:
        page.goto(f"{site.url}/#/inbox/{site.call(name, **args)['pause']['id']}")
        expect(card(page, name)).to_contain_text(also)
        assert (texts(page, "del, .removed"), texts(page, "ins, .added")) == (removed, added)
        assert texts(page, ".part > h3")[0] == "Request"
        expect(page.get_by_role("button", name="Allow command")).to_have_count(0)
    assert texts(page, ".code-line") == PATCH.split("\n")


def test_a_pattern_is_allowed_for_the_named_thread_until_it_is_withdrawn(visit, site):
    page = visit(site.call("Bash", thread="session-7", command="ls && npm test -u")["pause"])
    page.keyboard.press("p")
    expect(field(page, "Pattern")).to_have_value("npm test -u")
    expect(field(page, "Pattern")).to_be_focused()
    expect(card(page)).to_contain_text("in the thread “session-7”")
    field(page, "Pattern").fill("yarn *")
    press(page, "Approve and allow")
    expect(page.get_by_role("alert")).to_contain_text("matches no command of this call")
    press(page, "npm test *")
    read(page)
    field(page, "Pattern").press("Enter")
    expect(card(page)).to_contain_text("allowed npm test * in the thread “session-7”")
    expect(card(page)).to_contain_text("Waiting for its caller")
    assert site.call("Bash", thread="session-7", command="npm test a")["status"] == "approved"
    assert site.call("Bash", thread="session-8", command="npm test a")["status"] == "waiting"

    press(page, "Withdraw npm test *")
    expect(page.get_by_role("group", name="Allowances")).to_have_count(0)
    assert site.call("Bash", thread="session-7", command="npm test b")["status"] == "waiting"


def test_the_card_follows_whether_a_gateways_client_still_waits(new_page, site):
    terms = ExternalTerms(
        "gateway", "here", sayso.Policy(default="ask"), timedelta(hours=3), timedelta(minutes=30)
    )

    def call(hold):
        def propose(ledger):
            gate = ExternalGate(ledger, terms, "desktop", waits_until=datetime.now(UTC) + hold)
            return gate.propose(CallRequest(name="refund", args={"amount": 5}))

        return site.on_ledger(propose)

    page = new_page()
    page.clock.install()
    page.goto(f"{site.url}/#token={site.token('owner')}&pause={call(timedelta(minutes=10)).pause.id}")
    expect(card(page)).to_contain_text("The client waits until")
    page.clock.fast_forward("11:00")
    stopped = "The client has stopped waiting. Nothing runs unless it calls again"
    expect(card(page)).to_contain_text(f"{stopped} within 3 h of an approval.")
    call(timedelta(minutes=40))
    expect(card(page)).to_contain_text("The client waits until")
    page.clock.fast_forward("30:00")
    press(page, "Always allow")
    expect(card(page)).to_contain_text(
        "all calls of desktop that name no thread, until it has been idle for 30 min"
    )
    press(page, "Approve and always allow")
    expect(card(page).locator(".receipt")).to_contain_text(f"{stopped} by ")


def test_a_call_that_its_caller_takes_and_never_reports_reads_as_released(visit, site):
    call = site.call("Bash", thread=None, command="make")
    page = visit(call["pause"])
    expect(page.get_by_role("button", name="allow")).to_have_count(0)  # no other call shares its thread
    approve(page)
    expect(card(page)).to_contain_text("Its caller runs it, and has to take it up by")
    site.api.post(f"/calls/{call['id']}/claim", json={"seconds": 0.01, "report": False}).raise_for_status()
    expect(card(page)).to_contain_text("Released to its caller")
    page.get_by_role("link", name="View the run").click()
    expect(page.locator(".call-status")).to_have_text("released to its caller")
    expect(page.get_by_role("link", name="Open the thread")).to_have_count(0)


def test_an_external_agent_is_in_the_filters_and_has_no_chat(visit, site):
    page = visit()
    expect(field(page, "Agent")).to_contain_text("support")
    expect(field(page, "Agent")).not_to_contain_text("coder")
    open_page(page, "Inbox")
    expect(field(page, "Agent")).to_contain_text("coder")

    def only_external(route):
        items = [each for each in route.fetch().json()["items"] if each["external"]]
        route.fulfill(json={"items": items, "next": None})

    site.call("Bash", command="make")
    page.route("**/api/agents", only_external)
    page.goto(site.url)
    expect(rows(page)).to_contain_text("make")


def test_ticking_a_tool_in_the_checklist_withdraws_its_allowance(visit, site):
    pause = site.pause("calculator", "6*7", interrupt=True)
    site.decide(pause, "approve", remember=True)
    site.settled(pause)
    page = visit()
    page.goto(f"{site.url}/#/inference/{pause['thread']}")
    expect(page.get_by_role("group", name="Allowances")).to_contain_text("mult with any arguments")
    page.get_by_text("All tools").click()
    page.get_by_role("checkbox", name="mult").check()
    expect(page.get_by_role("group", name="Allowances")).to_have_count(0)
    assert site.get(f"/threads/{pause['thread']}")["remembered"] == []
