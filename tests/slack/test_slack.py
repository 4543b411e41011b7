import copy
import json
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from aiohttp import web

import sayso
from sayso.config import Config
from sayso.slack.slack import slack_of
from sayso.testing import ScriptedModel, call
from tests.server.harness import eventually, served, shop
from tests.server.test_notify import outbox, paused
from tests.slack.standin import APP_TOKEN, BOT_TOKEN, SECRET, StandIn, buttons_of, text_of, walk

FINANCE, OPS, STRANGER = "U0FINANCE", "U0OPS0001", "U0STRANGE"
PEOPLE = {"finance-1": {"groups": ["finance"], "slack": FINANCE}, "ops": {"slack": OPS}}


@pytest.fixture
async def slack():
    async with StandIn.open() as slack:
        yield slack


def runtime_for(slack, db, *agents, **settings):
    app = sayso.Slack(
        bot_token=BOT_TOKEN,
        api_url=f"{slack.url}api",
        channel="C0REST",
        channels={"Finance": "C0FINANCE", "oncall": "C0ONCALL"},
        **settings or {"signing_secret": SECRET},
    )
    return sayso.Runtime(agents, db=db, notify=sayso.Notify(slack=app), people=PEOPLE)


@pytest.fixture(params=["socket", "http"])
async def runtime(request, slack, sqlite_db, effects):
    settings = {"app_token": APP_TOKEN} if request.param == "socket" else {}
    runtime = runtime_for(slack, sqlite_db, shop(effects), **settings)
    async with served(sayso.server.app(runtime)) as url:
        slack.server = None if settings else url
        yield runtime


async def posted(slack, runtime, tool="cancel", **args):
    """The pause, and its card as it is at first."""
    before = len(slack.cards)
    pause = await paused(runtime, tool, **args)
    await eventually(lambda: len(slack.cards) > before)
    return pause, copy.deepcopy(slack.cards[-1])


async def test_whoever_clicks_approve_decides_once_however_often_it_arrives(slack, runtime, effects):
    pause, card = await posted(slack, runtime, "refund", amount=500)
    assert (card["channel"], list(buttons_of(card))) == ("C0FINANCE", ["Approve", "Reject", "Edit in sayso"])
    assert "refund\n  amount: 500\nRefund over $100" in text_of(card)
    assert buttons_of(card)["Edit in sayso"]["url"].endswith(f"/#/inbox/{pause.id}")

    for label in ("Edit in sayso", "Approve", "Approve"):
        await slack.click(card, label, FINANCE)
    await runtime.wait(pause.run)
    await eventually(lambda: "finance-1 (finance) approved via Slack" in text_of(slack.cards[0]))

    [vote] = (await runtime.pause(pause.id)).decisions
    assert (vote.by, vote.via, len(effects.all()), slack.whispers) == ("finance-1", "Slack", 1, [])
    assert slack.cards[0]["text"] == "Approved refund (shop)"
    assert [list(buttons_of(each)) for each in slack.cards] == [["Open in sayso"]]

    _, again = await posted(slack, runtime, "cancel")
    assert again["channel"] == "C0REST"


async def test_rejection_takes_a_reason_and_a_late_decision_is_told_who_was_first(slack, runtime, effects):
    pause, card = await posted(slack, runtime)
    await slack.click(card, "Reject", OPS)
    assert await slack.submit("It has shipped", OPS) is None
    assert "It has shipped" in (await runtime.wait(pause.run)).output

    late = await slack.submit("Me too", FINANCE)
    await slack.click(card, "Approve", FINANCE)
    assert late["response_action"] == "errors" and "ops already rejected" in late["errors"]["reason"]
    assert "ops already rejected" in dict(slack.whispers)[FINANCE] and effects.all() == []


async def test_stranger_and_someone_outside_the_group_are_refused(slack, runtime):
    pause, card = await posted(slack, runtime, "refund", amount=500)
    for user, why in ((STRANGER, "Nobody in sayso's `people`"), (OPS, "Only members of finance")):
        for label in ("Approve", "Reject"):
            await slack.click(card, label, user)
            told, text = slack.whispers.pop()
            assert told == user and why in text
    assert slack.forms == []

    await slack.click(card, "Reject", FINANCE)
    for user in (STRANGER, OPS):
        assert (await slack.submit("No", user))["response_action"] == "errors"
    assert (await runtime.pause(pause.id)).decisions == []


async def test_listed_id_counts_only_in_the_apps_own_workspace_or_its_grid(slack, runtime):
    pause, card = await posted(slack, runtime)
    click = slack.click_on(card, "Approve", OPS) | {"user": {"id": OPS, "team_id": "T0OTHER"}}
    for fields in ({}, {"team": {"id": "T0OTHER"}, "enterprise": {"id": "E0OTHER"}}):
        await slack.send(click | fields)
        assert "Only members of the workspace" in slack.whispers.pop()[1]
    assert (await runtime.pause(pause.id)).decisions == []

    await slack.send(click | {"team": None, "enterprise": {"id": "E0SHOPS"}})
    assert (await runtime.pause(pause.id)).status == "decided"


async def test_click_does_not_confirm_what_an_earlier_approval_granted(slack, sqlite_db, effects):
    agent = shop(effects, sayso.Rule(tool="cancel", then="ask", approvals=2))
    runtime = runtime_for(slack, sqlite_db, agent)
    async with served(sayso.server.app(runtime)) as slack.server:
        pause, card = await posted(slack, runtime)
        await runtime.decide(pause.id, sayso.Approve(remember=True), by="first")
        await slack.click(card, "Approve", OPS)
        assert len((await runtime.pause(pause.id)).decisions) == 1
        await eventually(lambda: "grants more than this call" in text_of(slack.cards[0]))
    assert list(buttons_of(slack.cards[0])) == ["Open in sayso"]


async def test_notes_answers_and_edits_of_a_long_call_stay_out_of_the_channel(slack, sqlite_db, effects):
    async with runtime_for(slack, sqlite_db, shop(effects)) as runtime:
        for decision in (sayso.Respond(result="private", note="private"), sayso.Edit(args={"order": "B"})):
            pause, _ = await posted(slack, runtime, order="private" * 400)
            await runtime.decide(pause.id, decision, by="ops")
    assert [text_of(card).splitlines()[-1] for card in slack.cards] == ["ops responded", "ops edited"]
    assert "private" not in json.dumps(slack.cards)


async def test_pause_that_supersedes_an_escalated_one_still_reaches_the_default_channel(
    slack, sqlite_db, effects
):
    rule = sayso.Rule(tool="cancel", then="ask", approvals=2, escalate={"after": 0.1, "tell": ["oncall"]})
    async with runtime_for(slack, sqlite_db, shop(effects, rule)) as runtime:
        pause = await paused(runtime)
        await eventually(lambda: len(slack.cards) == 2)
        await runtime.decide(pause.id, sayso.Edit(args={"order": "B"}), by="first")
    assert sorted(card["channel"] for card in slack.cards[2:]) == ["C0ONCALL", "C0REST"]


async def test_socket_that_cannot_be_opened_is_logged_without_its_address_and_gets_a_new_one(
    slack, sqlite_db, caplog, monkeypatch
):
    monkeypatch.setattr("sayso.slack.clicks.PING_SECONDS", 0.1)
    caplog.set_level("DEBUG", "slack_sdk")
    slack.socket_path = "down"
    runtime = runtime_for(slack, sqlite_db, app_token=APP_TOKEN)
    async with runtime, slack_of(runtime).listening(runtime):
        await eventually(lambda: "Failed to connect" in caplog.text)
        slack.socket_path = "link"
        await eventually(lambda: slack.sockets)
    assert "private" not in caplog.text and APP_TOKEN not in caplog.text


@pytest.mark.parametrize("runtime", ["http"], indirect=True)
async def test_request_that_slack_did_not_sign_just_now_decides_nothing(slack, runtime):
    pause, card = await posted(slack, runtime)
    click, other = slack.click_on(card, "Approve", OPS), slack.click_on(card, "Approve", FINANCE)
    for fault in (
        {"secret": "another"},
        {"age": 600},
        {"body": urlencode({"payload": json.dumps(other)})},
        {"body": b"payload=\xff{"},
        {"X-Slack-Signature": ""},
        {"X-Slack-Request-Timestamp": "soon"},
    ):
        assert (await slack.post(click, **fault)).status_code == 401, fault
    assert (await runtime.pause(pause.id)).decisions == []

    assert (await slack.post(click, **{"X-Slack-Retry-Num": "1"})).status_code == 200
    assert (await runtime.pause(pause.id)).status == "decided"


@pytest.mark.parametrize("runtime", ["socket"], indirect=True)
async def test_clicks_still_arrive_after_slack_renews_the_socket(slack, runtime):
    pause, card = await posted(slack, runtime)
    await eventually(lambda: slack.sockets)
    await slack.sockets[0].send_json({"type": "disconnect", "reason": "refresh_requested"})
    await eventually(lambda: len(slack.sockets) == 2)
    await slack.click(card, "Approve", OPS)
    assert (await runtime.pause(pause.id)).status == "decided"


@pytest.mark.parametrize("runtime", ["http"], indirect=True)
async def test_long_call_and_unknown_outcome_get_only_the_link(slack, runtime, effects):
    _, short = await posted(slack, runtime)
    long, card = await posted(slack, runtime, order="private" * 400)
    assert list(buttons_of(card)) == ["Open in sayso"] and "private" not in json.dumps(card)
    buttons_of(short)["Approve"]["value"] = long.id
    await slack.click(short, "Approve", OPS)
    assert "cannot be decided in Slack" in slack.whispers[0][1] and effects.all() == []

    _, card = await posted(slack, runtime, "charge", card="A")
    assert list(buttons_of(card)) == ["Open in sayso"]


async def test_call_that_repeats_an_unknown_outcome_gets_only_the_link(slack, sqlite_db):
    def charge(card: str) -> str:
        """Take a payment."""
        raise sayso.UnknownOutcome("No answer.")

    model = ScriptedModel([call("charge", card="A"), call("charge", card="A")])
    async with runtime_for(slack, sqlite_db, sayso.Agent("shop", model=model, tools=[charge])) as runtime:
        first, _ = await posted(slack, runtime)
        await runtime.decide(first.id, sayso.Reject(), by="ops")
        [again] = (await runtime.wait(first.run)).pauses
    assert "approve" in again.choices and "its outcome is unknown" in text_of(slack.cards[1])
    assert list(buttons_of(slack.cards[1])) == ["Open in sayso"]


async def test_text_stays_text(slack, sqlite_db):
    text = "<!channel> @here *bold* <http://127.0.0.1|pay> &amp;"
    notify = runtime_for(slack, sqlite_db)._notify
    with sayso.Gate("shop", policy=sayso.Policy(default="ask"), db=sqlite_db, notify=notify) as gate:

        def send(to: str) -> None: ...

        send.__name__ = "<!channel>"
        with pytest.raises(sayso.Pending):
            await gate.arun(send, {"to": text + "\u202e"}, wait=0)
        await eventually(lambda: slack.cards)

    [card] = slack.cards
    assert f'to: "{text}\\u202e"' in text_of(card)
    assert all(each.get("type") != "mrkdwn" for each in walk(card))
    assert card["text"].startswith("&lt;!channel&gt;") and (card["parse"], card["link_names"]) == (
        "none",
        False,
    )


async def test_cards_follow_a_pause_that_a_process_without_slack_votes_on_and_closes(slack, db, effects):
    escalate = {"after": 0.1, "tell": ["oncall"]}
    agent = shop(effects, sayso.Rule(tool="cancel", then="ask", approvals=2, escalate=escalate))
    async with runtime_for(slack, db, agent) as runtime:
        pause = await paused(runtime)
        await eventually(lambda: len(slack.cards) == 2)
    assert {card["channel"]: "still waits" in card["text"] for card in slack.cards} == {
        "C0REST": False,
        "C0ONCALL": True,
    }

    for name, buttons in (("first", 3), ("second", 1)):
        async with sayso.Runtime(db=db) as plain:
            await plain.decide(pause.id, sayso.Approve(), by=name)
        async with runtime_for(slack, db):
            pass
        assert all(f"{name} approved" in text_of(card) for card in slack.cards)
        assert [len(buttons_of(card)) for card in slack.cards] == [buttons, buttons]
    assert await outbox(db) == []


async def test_forgetting_a_thread_blanks_its_open_card_and_a_deleted_card_is_let_go(
    slack, sqlite_db, effects
):
    async with runtime_for(slack, sqlite_db, shop(effects)) as runtime:
        pauses = [(await posted(slack, runtime, order="private"))[0] for _ in range(2)]
        slack.cards.pop()
        for pause in pauses:
            await runtime.forget(pause.thread)
    assert "Cancelled" in text_of(slack.cards[0]) and "private" not in json.dumps(slack.cards)
    assert await outbox(sqlite_db) == []


async def test_card_is_posted_once_after_a_rate_limit_and_an_outage(
    slack, sqlite_db, effects, caplog, monkeypatch
):
    monkeypatch.setattr("sayso.notify.notify.FIRST_DELAY", timedelta())
    slack.failures = [
        web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "0"}),
        web.Response(status=503, text="<html>Down</html>", content_type="text/html"),
        web.json_response({"ok": False, "error": "not_in_channel"}),
    ]
    async with runtime_for(slack, sqlite_db, shop(effects)) as runtime:
        await posted(slack, runtime)
    assert len(slack.cards) == 1 and BOT_TOKEN not in caplog.text
    assert "did not reach the Slack channel C0REST: it answered not_in_channel" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bot_token": "xapp-private"}, "notify.slack.bot_token: should start with xoxb-"),
        ({"signing_secret": None}, "notify.slack.app_token: is needed for socket mode"),
        ({"signing_secret": " "}, "notify.slack.signing_secret: "),
        ({"channel": None}, "notify.slack.channel: there is nowhere to post"),
        ({"chanels": "private"}, 'notify.slack.chanels: there is no such setting. Did you mean "channels"'),
    ],
)
def test_bad_setting_is_named_without_quoting_its_secret(change, message, tmp_path):
    def read(settings):
        lines = [f'{key} = "{value}"' for key, value in settings.items() if value]
        (tmp_path / "sayso.toml").write_text("\n".join(["[notify.slack]", *lines]))
        return slack_of(Config(tmp_path / "sayso.toml").runtime())

    good = {
        "bot_token": "xoxb-private",
        "signing_secret": "private",
        "channel": "C1",
        "api_url": "http://127.0.0.1",
    }
    assert repr(read(good)) == "Slack(channel='C1', channels={})"
    with pytest.raises(sayso.ConfigError, match=message) as refused:
        read(good | change)
    assert "private" not in refused.value.message


async def test_a_card_with_a_masked_value_has_only_the_link(slack, sqlite_db, effects):
    runtime = runtime_for(slack, sqlite_db, shop(effects, sensitive={"patterns": "key-[0-9]+"}))
    async with served(sayso.server.app(runtime)) as slack.server:
        _, plain = await posted(slack, runtime, order="A-7")
        pause, card = await posted(slack, runtime, order="B-8 with key-4711")
        assert (list(buttons_of(card)), len(buttons_of(plain))) == (["Open in sayso"], 3)
        assert "sensitive values" in text_of(card) and "B-8" not in json.dumps(card)

        await runtime.decide(pause.id, sayso.Reject(message="Not with key-4711"), by="ops")
        await eventually(lambda: "Not with [masked:" in text_of(slack.cards[-1]))
        assert "key-4711" not in json.dumps(slack.cards)
