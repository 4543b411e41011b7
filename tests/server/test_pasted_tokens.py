"""A token works with what a file or a clipboard puts around it, or the error says what is wrong with it."""

import pytest

import sayso
from sayso.ledger import Ledger
from sayso.notify import address
from tests.server.harness import Client, Site

PASTED = "\ufeff {}\u00a0\r\n"


async def test_the_server_and_a_gate_both_take_it_from_the_environment(sqlite_db, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKEN", PASTED.format("the-owners-token"))
    async with Site.open(sayso.Runtime([sayso.ExternalAgent("bot")], db=sqlite_db)) as site:
        async with Client(site.url, "the-owners-token") as owner:
            assert "admin" in (await owner.read("/api/me"))["roles"]
        monkeypatch.setenv("SAYSO_TOKEN", PASTED.format(site.tokens["caller"]))

        def ping() -> str:
            return "pong"

        with sayso.Gate("bot", url=site.url) as gate:
            assert await gate.arun(ping, {}) == "pong"


@pytest.mark.parametrize(("token", "odd"), [("“swordfish”", "u201c"), ("sword\nfish", "n")])
def test_a_character_that_cannot_be_sent_is_named_and_the_token_is_not(sqlite_db, monkeypatch, token, odd):
    monkeypatch.setenv("SAYSO_TOKEN", token)
    for use in (
        lambda: sayso.Gate("bot", url="http://sayso.invalid"),
        lambda: sayso.server.app(sayso.Runtime(db=sqlite_db)),
    ):
        with pytest.raises(sayso.ConfigError, match=rf"SAYSO_TOKEN has the character '\\{odd}'") as refused:
            use()
        assert "sword" not in refused.value.message


async def test_the_owners_token_file_may_be_saved_by_an_editor(sqlite_db):
    async with Ledger.open(sqlite_db) as ledger:
        address.save_token(ledger, PASTED.format("sayso_abc"))
        assert address.saved_token(ledger) == "sayso_abc"
