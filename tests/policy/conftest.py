from contextlib import asynccontextmanager

import pytest

import sayso
from sayso.testing import ScriptedModel
from tests.cli.project import project

__all__ = ["project"]


class Shop:
    """A support agent with real effects, whose orders a test can change."""

    def __init__(self, effects, db):
        self.effects, self.db = effects, db
        self.totals = {"small": 20, "large": 500, "huge": 5000}
        self.statuses = iter(())

    def order_facts(self, order: str):
        return {"total": self.totals[order]}

    def tools(self):
        def refund(order: str, amount: float = 0) -> str:
            self.effects.add("refund", order=order, amount=amount)
            return "refunded"

        def search(query: str, options: dict | None = None) -> str:
            self.effects.add("search", query=query)
            return "nothing found"

        def status() -> str:
            self.effects.add("status")
            return next(self.statuses)

        def book() -> str:
            self.effects.add("book")
            raise ValueError("no seats")

        return [refund, search, status, book]

    def agent(self, script, name="support", usage=(10, 5), **policy):
        model = ScriptedModel(script, usage=usage)
        return sayso.Agent(name, model=model, tools=self.tools(), policy=sayso.Policy(**policy))

    @asynccontextmanager
    async def open(self, agent):
        async with sayso.Runtime([agent], db=self.db) as self.runtime:
            self.name = agent.name
            yield self.runtime

    async def start(self, **options):
        run = await self.runtime.start(self.name, "Help me", **{"by": "customer", **options})
        return await self.runtime.wait(run.id)

    async def decide(self, pause, decision=None, by="ops"):
        await self.runtime.decide(pause.id, decision or sayso.Approve(), by=by)
        return await self.runtime.wait(pause.run)


@pytest.fixture
def shop(effects, sqlite_db):
    return Shop(effects, sqlite_db)


@pytest.fixture
def any_shop(effects, db):
    """The same, on each kind of ledger."""
    return Shop(effects, db)
