"""A client that comes back after an upgrade finds each call that an earlier release's gateway left open.

Each ledger was made by its release, with this server and a policy that asks about every call. It has a call that
waits, one that was edited, one that was rejected, and one during which the gateway was killed.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import sayso
from tests.gateway.conftest import served, text
from tests.tools import servers


def upstream(folder):
    """Started through variables, because a call is recognised by its server's command, among other things."""
    env = {"PYTHON": sys.executable, "SERVER": str(servers.SHAKY), "FOLDER": str(folder)}
    return sayso.McpServer(
        "shaky", command="sh", args=["-c", 'cd $FOLDER; exec "$PYTHON" "$SERVER"'], env=env
    )


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda dump: dump.stem)
async def test_each_open_call_is_found_again_and_none_runs_twice(dump, tmp_path):
    with closing(sqlite3.connect(db := tmp_path / "ledger.db")) as ledger:
        ledger.executescript(dump.read_text())

    async with (
        served(db, upstream(tmp_path), hold=0.05, collect_within="3650d") as gate,
        gate.client() as client,
    ):

        async def again(note, **more):
            return text(await client.call_tool("note", {"text": note, **more}))

        assert "Not this one." in await again("rejected")
        assert "A reviewer changed this call" in await again("edited")
        assert "unknown" in await again("killed", then="wait")
        assert "pending" in await again("waiting")
        waiting, killed = await gate.runtime.pauses()
        await gate.runtime.decide(waiting.id, sayso.Approve())
        await gate.runtime.decide(killed.id, sayso.Respond(result="It is there."))
        assert [await again("waiting"), await again("killed", then="wait")] == ["Noted.", "It is there."]
        assert [run.status for run in await gate.runtime.runs()] == ["done"] * 4
    assert servers.notes(tmp_path) == ["by a reviewer", "waiting"]
