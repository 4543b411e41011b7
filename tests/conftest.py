import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.effects import Effects
from tests.migrating import migrate

pytest_plugins = ["tests.postgres", "tests.temporal"]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure():
    # A background job starts with SIGINT ignored, and would pass that on to the processes that get a Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # At Python's own threshold, looking for garbage takes a third of the time in which a process starts.
    gc.set_threshold(50_000)
    os.environ["PYTHONPATH"] = str(Path(__file__).with_name("startup"))


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    """No test sees the developer's own ledger, settings or keys."""
    for name in ("DB", "ENGINE", "CONFIG", "TOKEN", "SEAL_KEY"):
        monkeypatch.delenv(f"SAYSO_{name}", raising=False)
    monkeypatch.delenv("LANGSMITH_TRACING", raising=False)
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    for provider in ("ANTHROPIC", "OPENAI", "GOOGLE", "GEMINI"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory):
    migrate(file := tmp_path_factory.mktemp("migrated") / "ledger.db")
    return file


@pytest.fixture
def sqlite_db(_migrated_file, blank_sqlite_db, tmp_path):
    """The URL of a ledger with its tables in place and nothing in them."""
    shutil.copy(_migrated_file, tmp_path / "ledger.db")
    return blank_sqlite_db


@pytest.fixture
def blank_sqlite_db(tmp_path):
    """The URL of a file that does not exist yet."""
    return f"sqlite:///{tmp_path / 'ledger.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, engine):
    return request.getfixturevalue(f"{request.param}_db")


@pytest.fixture
def effects(tmp_path):
    return Effects(tmp_path / "effects.jsonl")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the recorded data is not beside this checkout")
    return SHARED_DATA
