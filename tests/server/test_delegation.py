import csv
import io

import pytest

import sayso
from sayso.config import Config
from sayso.ledger import tokens
from sayso.runtime import ledger_of, people_of
from sayso.terminal import wording
from tests.server.harness import Client, Site, shop

PEOPLE = {"Finance-1": {"groups": ["finance"]}, "finance-3": {"groups": ["finance"]}, "ops": {}}


@pytest.fixture
async def site(sqlite_db, effects):
    twice = sayso.Rule(tool="cancel", then="ask", approvals=2)
    async with Site.open(sayso.Runtime([shop(effects, twice)], db=sqlite_db, people=PEOPLE)) as site:
        yield site


@pytest.fixture
async def helpdesk(site):
    _, secret = await ledger_of(site.runtime).write(
        lambda tx: tokens.add(tx, "helpdesk", ["delegate"], ["finance"])
    )
    async with Client(site.url, secret) as client:
        yield client


async def approve(client, run, person, **fields):
    path = f"/api/pauses/{run['pauses'][0]['id']}/decision"
    return await client.post(path, params={"on_behalf_of": person}, json={"type": "approve", **fields})


async def test_person_and_integration_are_both_on_record(site, helpdesk, effects):
    run = await site["customer-1"].start("refund", {"amount": 500})
    assert await helpdesk.ids("/api/pauses", on_behalf_of="finance-1") == [run["pauses"][0]["id"]]

    [vote] = (await approve(helpdesk, run, " finance-1")).json()["decisions"]
    await site["admin"].settled(run)

    assert (vote["by"], vote["via"], vote["groups"]) == ("Finance-1", "helpdesk", ["finance"])
    assert len(effects.all()) == 1
    [row] = csv.DictReader(io.StringIO((await site["admin"].get("/api/export?format=csv")).text))
    assert (row["decided_by"], row["decided_via"]) == ("Finance-1", "helpdesk")
    await site.runtime.forget(run["thread"])
    pause = await site.runtime.pause(run["pauses"][0]["id"])
    assert wording.vote(pause.decisions[0], pause) == "Finance-1 (finance) approved via helpdesk"


async def test_only_a_delegate_decides_and_only_for_a_listed_person_who_may(site, helpdesk, effects):
    run = await site["finance-1"].start("refund", {"amount": 500})
    refused = [
        await approve(site["admin"], run, "finance-3"),
        await approve(site["finance-2"], run, "finance-3"),
        await helpdesk.decide(run),
        await approve(helpdesk, run, "ops"),  # the token's own group counts for nothing
        await approve(helpdesk, run, "finance-2"),
        await approve(helpdesk, run, ""),
        await approve(helpdesk, run, "finance-1"),  # who started the run
        await approve(helpdesk, run, "ops", groups=["finance"]),
    ]
    assert [each.status_code for each in refused] == [403] * 7 + [422]
    assert await helpdesk.ids("/api/pauses", on_behalf_of="ops") == []
    assert ((await site.runtime.pauses())[0].decisions, effects.all()) == ([], [])


async def test_several_pauses_are_decided_on_a_persons_behalf_at_once(site, helpdesk):
    run = await site["customer-1"].start("refund", {"amount": 500})
    body = {"pauses": [run["pauses"][0]["id"]], "decision": {"type": "reject"}}
    answer = await helpdesk.post("/api/pauses/decisions?on_behalf_of=finance-3", json=body)
    [vote] = answer.json()["items"][0]["pause"]["decisions"]
    assert (vote["by"], vote["via"]) == ("finance-3", "helpdesk")


async def test_one_person_counts_once_however_they_decide(site, helpdesk):
    run = await site["customer-1"].start("cancel", {"order": "A"})
    await site["finance-1"].decide(run)
    pause = (await approve(helpdesk, run, "finance-1")).json()
    assert (pause["status"], len(pause["decisions"])) == ("open", 1)


def test_people_come_from_the_file_and_a_mistake_there_is_named(tmp_path):
    file = tmp_path / "sayso.toml"
    file.write_text('[people."a@example.com"]\ngroups = ["ops"]\nslack = " u012ab3cd"')
    found = people_of(Config(file).runtime()).in_slack("U012AB3CD")
    assert found == sayso.Reviewer("a@example.com", ["ops"], via="Slack")

    for settings, message in [
        ('[people.a]\ngroup = ["ops"]', r'sayso.toml: people.a.group: .* Did you mean "groups"'),
        ('[people.a]\nname = "Finance One"', "people.a.name: there is no such setting"),
        ('[people.a]\nslack = "@a"', "people.a.slack: should be a member id"),
        ('[people]\na = ["ops"]', "people: takes a table for each name"),
        ("[people.a]\n[people.A]", "people.A: has the name or Slack id of a"),
        ('[people]\na.slack = "U012AB3CD"\nb.slack = "U012AB3CD"', "people.b: has the name or Slack id of a"),
    ]:
        file.write_text(settings)
        with pytest.raises(sayso.ConfigError, match=message):
            Config(file).runtime()
