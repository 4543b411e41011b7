import pytest

import sayso
from tests.server.harness import Site, shop
from tests.server.receiver import receiving


@pytest.fixture
async def site(sqlite_db, effects):
    async with Site.open(sayso.Runtime([shop(effects)], db=sqlite_db)) as site:
        yield site


@pytest.fixture
async def each_site(db, effects):
    """On both databases, for what rests on SQL of the server's own."""
    async with Site.open(sayso.Runtime([shop(effects)], db=db)) as site:
        yield site


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver
