"""`python -m tests.released.make` keeps the ledgers and the surface of the version that pyproject.toml names.

First write that version's two settings files, here and in `every_way`. Do it once for a release, and never redo one.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import sayso
from sayso import examples
from tests.released.every_way.fill import fill as fill_every_way
from tests.released.own_graphs.graphs import fill as fill_own_graphs
from tests.released.surfaces.test_surfaces import current as current_surface

HERE = Path(__file__).parent
VERSION = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]["version"]


async def fill_templates(db):
    async with sayso.Runtime(examples.agents(), db=db, origin=examples.ORIGIN) as runtime:

        async def run(agent, text, **options):
            return await runtime.wait((await runtime.start(agent, text, by="starter", **options)).id)

        for agent in runtime.agents:
            if not agent.name.startswith("calculator"):
                continue
            # A finished run, then on its thread one edit that has run and one pause that is open.
            thread = (await run(agent.name, "1+1")).thread
            paused = await run(agent.name, "2-10*5", thread=thread, interrupt=["mult", "sub"])
            await runtime.decide(
                paused.pauses[0].id, sayso.Edit(args={"a": 5, "b": 2}, note="less"), by="ops"
            )
            await runtime.wait(paused.id)
            if agent.plans:
                await run(agent.name, "2-10*5", review_plan=True)
            if agent.workers:
                await run(agent.name, "2-10*5", interrupt=True)
        await run("weather", "What is the weather in Paris, and the price of AAPL?", interrupt=True)


def dump(db):
    with closing(sqlite3.connect(db)) as ledger:
        return "\n".join(ledger.iterdump())


def make(folder):
    """The text of each file to keep, by its path."""
    asyncio.run(fill_templates(db := folder / "templates.db"))
    yield f"{VERSION}.sql", dump(db)

    asyncio.run(fill_own_graphs(db := folder / "graphs.db"))
    yield f"own_graphs/{VERSION}.sql", dump(db)

    kept = fill_every_way(HERE / "every_way" / f"{VERSION}.toml", db := folder / "ways.db")
    yield f"every_way/{VERSION}.json", json.dumps(kept, indent=2)
    seal = [sys.executable, "-m", "sayso", "ledger", "seal", "--db", db, "--by", "auditor"]
    yield f"every_way/{VERSION}.seal", subprocess.check_output(seal, text=True).strip()
    yield f"every_way/{VERSION}.sql", dump(db)

    yield f"surfaces/{VERSION}.txt", "\n".join(sorted(current_surface()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder  # the seal's key and the hook's token are thrown away
        for name, text in dict(make(Path(folder))).items():
            with (HERE / name).open("x") as file:
                print(text, file=file)
