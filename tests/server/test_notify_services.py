"""What Apprise really sends to each service. Every service is a stand-in on loopback."""

import asyncio
import email
import email.policy
import html
import json
import re
import ssl

import pytest
import trustme
from aiosmtpd.smtp import SMTP
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from markdown_it import MarkdownIt

import sayso
from sayso.testing import ScriptedModel, call
from tests.server.harness import eventually
from tests.server.receiver import receiving

CONSOLE = "http://127.0.0.1:8000/my_apps/say-so"
REASON = (
    "1. *Over* $1_000_ `x` ~~y~~ [pay](http://127.0.0.1/a) <!channel> <at>ops</at> <@12> @everyone &lt; \\"
)
TITLE = "__wipe__ waits for a decision (shop)"


async def announce(db, url, arrived):
    """Pause a call, and return the link that opens the pause."""

    def __wipe__() -> None:
        """Delete everything."""

    policy = sayso.Policy(rules=[sayso.Rule(tool="__wipe__", then="ask", reason=REASON)])
    agent = sayso.Agent("shop", model=ScriptedModel([call("__wipe__")]), tools=[__wipe__], policy=policy)
    async with sayso.Runtime([agent], db=db, notify=sayso.Notify([url], console=CONSOLE)) as runtime:
        run = await runtime.wait((await runtime.start("shop", "Go")).id)
        await eventually(lambda: arrived)
    return f"{CONSOLE}/#/inbox/{run.pauses[0].id}"


def drawn(markdown):
    """The paragraphs and the links that a reader sees."""
    page = MarkdownIt().enable("strikethrough").render(markdown).replace("\u200b", "")
    assert re.findall(r"<(\w+)", page) == ["p", "strong", "p", "p", "a"]
    return html.unescape(re.sub("<.*?>", "", page)).splitlines(), re.findall('href="(.*?)"', page)


async def test_teams_gets_the_text_as_written_and_a_link_that_is_whole(sqlite_db):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with receiving(tls) as teams, pytest.warns(match="Unverified HTTPS"):
        link = await announce(sqlite_db, f"workflows://{teams.address}/flow/signature?verify=no", teams.posts)

    card = json.loads(teams.posts[0].body)["attachments"][0]["content"]
    [text] = [block["text"] for block in card["body"] if block["type"] == "TextBlock"]
    assert drawn(text) == ([TITLE, REASON, "Open the pause"], [link])
    assert "entities" not in card["msteams"]


@pytest.mark.parametrize("options", ["", "?format=markdown"])
async def test_discord_gets_the_text_as_written_and_no_mention(options, sqlite_db, receiver, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", receiver.url)
    link = await announce(sqlite_db, f"discord://{'1' * 18}/{'t' * 64}{options}", receiver.posts)

    sent = json.loads(receiver.posts[0].body)
    text = sent["embeds"][0]["description"] if options else sent["content"]
    assert drawn(text) == ([TITLE, REASON, "Open the pause"], [link])
    assert not re.search(r"@(\w|&)", str(sent.get("content")) + text)


async def test_slack_gets_no_markup_and_a_link_that_is_whole(sqlite_db, receiver, monkeypatch):
    monkeypatch.setattr(NotifySlack, "api_url", receiver.url + "/{}")
    monkeypatch.setattr(NotifySlack, "webhook_url", receiver.url)
    receiver.answer = b"ok"
    link = await announce(sqlite_db, "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", receiver.posts)

    sent = json.loads(receiver.posts[0].body)
    [message] = sent["attachments"]
    assert (message["title"], html.unescape(message["text"]).splitlines()) == (TITLE, [REASON, link])
    assert "<" not in message["text"] and not sent["mrkdwn"]


@pytest.mark.parametrize("options", ["blocks=yes", "format=markdown"])
async def test_slack_that_draws_markup_gets_the_text_as_code_and_a_link(
    options, sqlite_db, receiver, monkeypatch
):
    monkeypatch.setattr(NotifySlack, "api_url", receiver.url + "/{}")
    monkeypatch.setattr(NotifySlack, "webhook_url", receiver.url)
    receiver.answer = b"ok"
    url = f"slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?{options}"
    link = await announce(sqlite_db, url, receiver.posts)

    [message] = json.loads(receiver.posts[0].body)["attachments"]
    title, text = message.get("title"), message.get("text")
    if "blocks" in message:
        title, text = (block["text"]["text"] for block in message["blocks"][:2])
    before, code, after = text.split("```")
    assert (title, before, after.strip()) == (TITLE, "", f"<{link}|Open the pause>")
    assert html.unescape(code).replace("\u200b", "").strip() == REASON and not re.search(r"<|@\w", code)


async def test_email_has_the_text_as_written_and_a_link_that_is_whole(sqlite_db):
    mails = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(Mailbox(), hostname="localhost"), "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=sayso@example.com&to=ops@example.com"
        link = await announce(sqlite_db, url, mails)

    assert (mails[0]["Subject"], mails[0].get_body().get_content_type()) == (TITLE, "text/plain")
    assert mails[0].get_body().get_content().splitlines() == [REASON, link]
