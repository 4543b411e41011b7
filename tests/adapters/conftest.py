import pytest

from tests.adapters.places import Place


@pytest.fixture(params=["ledger", "server"])
def way(request):
    return request.param


@pytest.fixture
def place(way, db):
    """On a ledger and on a server, each on both databases."""
    with Place(way, db) as place:
        yield place


@pytest.fixture
def file_place(way, sqlite_db):
    """Both ways, for what does not depend on the database."""
    with Place(way, sqlite_db) as place:
        yield place


@pytest.fixture
def local(sqlite_db):
    with Place("ledger", sqlite_db) as place:
        yield place


@pytest.fixture
def server(sqlite_db):
    with Place("server", sqlite_db) as place:
        yield place
