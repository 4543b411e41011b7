"""`python -m tests.released.make` keeps a ledger of this version. Do it once for a release, and never redo one."""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import sayso
from sayso import examples


async def fill(db):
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(fill(db := Path(folder, "ledger.db")))
        with (
            closing(sqlite3.connect(db)) as ledger,
            Path(__file__).with_name(f"{version('sayso')}.sql").open("x") as kept,
        ):
            kept.writelines(f"{line}\n" for line in ledger.iterdump())
