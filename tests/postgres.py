"""A pytest plugin: each test process starts a PostgreSQL server of its own, when a test first needs one."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import sayso
from soak.cluster import Cluster


@contextmanager
def database(cluster, template="migrated"):
    name = f"test_{secrets.token_hex(6)}"
    cluster.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield cluster.url(name)
    finally:
        cluster.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    async def migrate(url):
        async with sayso.Runtime(db=url):
            pass

    with Cluster() as cluster:
        cluster.execute("CREATE DATABASE migrated")
        with ThreadPoolExecutor() as elsewhere:  # an async test may be the first to ask
            elsewhere.submit(asyncio.run, migrate(cluster.url("migrated"))).result()
        yield cluster


@pytest.fixture
def postgres_db(postgres):
    """The URL of a ledger with its tables in place and nothing in them."""
    with database(postgres) as url:
        yield url


@pytest.fixture
def blank_postgres_db(postgres):
    """The URL of a database that sayso has never opened."""
    with database(postgres, "template0") as url:
        yield url
