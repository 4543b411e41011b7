"""Runs that a release left halfway through users' graphs finish, and repeat no call."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import sayso
from tests.released.own_graphs.graphs import ORIGIN, agents

ENDINGS = {"question": "yes", "tool question": "yes", "shutdown": "mailed"}


@pytest.mark.parametrize("deployed", [False, True], ids=["same code", "other edges"])
@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda dump: dump.stem)
async def test_every_run_finishes_with_no_repeat(dump, deployed, tmp_path):
    with closing(sqlite3.connect(db := tmp_path / "ledger.db")) as ledger:
        ledger.executescript(dump.read_text())

    ran, outputs = [], {}
    async with sayso.Runtime(agents(ran, deployed=deployed), db=db, origin=ORIGIN) as runtime:
        for run in await runtime.runs():
            for pause in (await runtime.wait(run.id)).pauses:
                is_question = pause.call.kind == "question"
                await runtime.decide(
                    pause.id, sayso.Respond(result="yes") if is_question else sayso.Approve()
                )
            run = await runtime.wait(run.id)
            outputs[run.agent] = run.output or run.error or run.status
        assert outputs == {agent.name: ENDINGS.get(agent.name, "paid") for agent in runtime.agents}
    assert ran == ["pay"] * 5
