"""A pytest plugin that runs tests on the Temporal engine. All test processes share one server.

A test marked `also_on_temporal` runs once more, with `SAYSO_ENGINE` set and a PostgreSQL ledger. The
mark's keywords can narrow that to one of the test's cases. With
`--on-temporal`, every test that takes `db` or `postgres_db` runs in that way, and no other test runs.
"""

from contextlib import ExitStack

import pytest

from soak.cluster import free_port
from soak.temporal import Temporal

_PORT = pytest.StashKey[int]()
_SERVER = pytest.StashKey[Temporal]()


def pytest_addoption(parser):
    parser.addoption("--on-temporal", action="store_true", help="run every test of a ledger on Temporal")


def pytest_configure(config):
    config.addinivalue_line("markers", "also_on_temporal: run once more, on the Temporal engine")
    config.addinivalue_line("markers", "not_on_temporal: it is about PostgreSQL's own queue")
    config.stash[_PORT] = getattr(config, "workerinput", {}).get("temporal_port") or free_port()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["temporal_port"] = node.config.stash[_PORT]


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_node_collection_finished(node, ids):
    if any("temporal" in id for id in ids):
        _start(node.config)


def _start(config):
    if _SERVER not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[_SERVER] = stack.enter_context(Temporal(port=config.stash[_PORT]))
    return config.stash[_SERVER]


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    if "engine" not in metafunc.fixturenames or marked("not_on_temporal"):
        return
    if metafunc.config.option.on_temporal:
        metafunc.parametrize("engine", ["temporal"], indirect=True)
    elif marked("also_on_temporal"):
        metafunc.parametrize(
            "engine", [pytest.param(None, id=pytest.HIDDEN_PARAM), "temporal"], indirect=True
        )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        if not chosen.get("engine"):
            return not config.option.on_temporal
        only = {} if config.option.on_temporal else item.get_closest_marker("also_on_temporal").kwargs
        return chosen.get("db") != "sqlite" and only.items() <= chosen.items()

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def temporal(request):
    """The shared server, which no test may stop. The test's id has to have "temporal" in it."""
    config = request.config
    return Temporal(port=config.stash[_PORT]) if hasattr(config, "workerinput") else _start(config)


@pytest.fixture
def engine(request, monkeypatch):
    """The URL in `SAYSO_ENGINE`, or `None`."""
    if not getattr(request, "param", None):
        return None
    monkeypatch.setenv("SAYSO_ENGINE", url := request.getfixturevalue("temporal").url)
    return url
