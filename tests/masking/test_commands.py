"""A line of shell with a secret in it can be read, allowed and withdrawn, and the secret stays masked."""

import json

import pytest

import sayso
from tests.masking.vault import KEY, leaks
from tests.server.harness import Site

COMMAND = f"echo {'a' * 100} && curl -u {KEY} api && ls"


@pytest.fixture(
    params=[{"patterns": [r"sk_live_\w+", r"\b\d{3}\b"]}, {"arguments": "command"}], ids=["pattern", "name"]
)
async def site(request, sqlite_db):
    rules = [sayso.Rule(commands=["echo *", "ls"], then="allow")]
    policy = sayso.Policy(default="ask", rules=rules, sensitive=request.param)
    async with Site.open(sayso.Runtime([sayso.ExternalAgent("bot", policy=policy)], db=sqlite_db)) as site:
        yield site


async def propose(site, command):
    new = {"agent": "bot", "thread": "t", "name": "Bash", "args": {"command": command}}
    return (await site["caller"].post("/api/calls", json=new)).raise_for_status().json()


async def test_the_highlighted_range_follows_the_masks(site):
    await propose(site, COMMAND)
    [card] = (await site["ops"].read("/api/pauses"))["items"]
    [part], line = card["reasons"][0]["detail"]["parts"], card["shown"]["args"]["command"]
    assert line[part["start"] : part["end"]] == (part["text"] if "curl" in line else line)
    assert not leaks(json.dumps(card))


async def test_a_pattern_with_a_mask_is_allowed_and_withdrawn_as_it_is_shown(site):
    await propose(site, COMMAND)
    ops = site["ops"]
    [card] = (await ops.read("/api/pauses"))["items"]
    [offer] = (await ops.read(f"/api/pauses/{card['id']}/patterns"))["items"]
    decided = (await ops.decide({"pauses": [card]}, commands=[offer["exact"]])).raise_for_status()
    assert (await propose(site, f"curl -u {KEY} api"))["status"] == "approved"

    path = f"/api/threads/{card['thread']}"
    [allowed] = (await ops.read(path))["allowed_commands"]
    missed = await ops.delete(f"{path}/allowances", params={"command": "curl -u sk api"})
    assert missed.status_code == 404 and not leaks(json.dumps([offer, allowed, decided.text, missed.text]))
    withdrawn = await ops.delete(f"{path}/allowances", params={"command": allowed["pattern"]})
    assert withdrawn.json()["allowed_commands"] == []
