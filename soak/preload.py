"""Imported once by the process that runners are forked from, so that none pays for LangChain's imports."""

import asyncio
import gc
from contextlib import AsyncExitStack

import alembic.command  # noqa: F401
import genai_prices.data  # noqa: F401
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite  # noqa: F401

import sayso.cli.ledger
import sayso.cli.runner
import sayso.runtime.fleet
import sayso.runtime.local
import sayso.runtime.temporal.runner  # noqa: F401
from soak import shop

for agent in (shop.supervisor, shop.own_graph):
    asyncio.run(agent.load(AsyncExitStack()))
gc.freeze()
