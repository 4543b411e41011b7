"""What users stored with any release opens whole, and its runs finish."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import sayso
from sayso import examples
from sayso.agents.settings import TEMPLATES
from sayso.config import Config
from sayso.server.settings import Settings

LEDGERS = sorted(Path(__file__).parent.glob("*.sql"))


def test_there_is_a_ledger_to_open():
    assert LEDGERS


@pytest.mark.parametrize("dump", LEDGERS, ids=lambda dump: dump.stem)
async def test_released_ledger_opens_and_every_pause_finishes(dump, tmp_path):
    with closing(sqlite3.connect(db := tmp_path / "ledger.db")) as ledger:
        ledger.executescript(dump.read_text())

    async with sayso.Runtime(examples.agents(), db=db, origin=examples.ORIGIN) as runtime:
        templates = {agent.name: agent.template for agent in runtime.agents}
        paused = await runtime.runs(status="paused")
        assert {templates[run.agent] for run in paused} == {*TEMPLATES, None}
        assert await runtime.obstacles() == {}

        for run in paused:
            before = [call for call in await runtime.calls(run.id) if call.status == "done"]
            edited = [
                vote for pause in await runtime.pauses(run.id, status="decided") for vote in pause.decisions
            ]
            while run.status == "paused":
                await runtime.decide(run.pauses[0].id, sayso.Approve(), by="ops")
                run = await runtime.wait(run.id)
            assert run.status == "done", (run.agent, run.error)
            after = await runtime.calls(run.id)
            assert all(call in after for call in before)
            if run.agent != "weather":
                assert run.output == f"The answer is {-8 if edited else -48}", run.agent
                assert [call.name for call in after if call.kind == "tool"] == ["mult", "sub"]
            if edited:
                assert (edited[0].by, edited[0].note) == ("ops", "less")
                assert (await runtime.messages(run.thread))[0].content == "1+1"


def product(a, b):
    return {"product": a * b}


def never(call, state):
    return None


@pytest.mark.parametrize("dump", LEDGERS, ids=lambda dump: dump.stem)
def test_released_settings_load_and_mean_the_same(dump):
    config = Config(dump.with_suffix(".toml"))
    [clerk] = config.agent("boss").workers
    verdict = clerk.policy.check("mult", {"a": 11, "b": 10})
    assert (verdict.then, verdict.reviews[0].approvals, verdict.expires_after.seconds) == ("ask", 2, 3600)
    assert clerk.policy.check("mult", {"a": 1, "b": 2}).then == "allow"
    assert (config.origin, config.db) == ("released", str(dump.parent / "state" / "ledger.db"))
    assert config.gateway.policy.check("write_file", {}).then == "ask"
    assert Settings.read(config.server).oidc.build()
    assert config.notify
    assert [config.agent(name).name for name in config.names] == config.names
