"""A pytest plugin: each test process starts a PostgreSQL server of its own, when a test first needs one."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from soak.cluster import Cluster
from tests.migrating import migrate


@contextmanager
def database(cluster, template="migrated"):
    name = f"test_{secrets.token_hex(6)}"
    cluster.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield cluster.url(name)
    finally:
        cluster.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def pgbouncer(url, mode="transaction"):
    """The URL of a real PgBouncer in front of this database. It hands out three connections in turn."""
    given = conninfo_to_dict(url)
    with tempfile.TemporaryDirectory(prefix="sayso-pgbouncer-", dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={given['host']} port={given['port']} user={given['user']}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\nauth_type = any\n"
            f"pool_mode = {mode}\nserver_round_robin = 1\ndefault_pool_size = {3 if mode == 'transaction' else 20}\n"
        )
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        as_nobody = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        with subprocess.Popen([program, "--quiet", *as_nobody, "pgbouncer.ini"], cwd=folder) as process:
            try:
                while not Path(folder, ".s.PGSQL.6432").exists():
                    assert process.poll() is None, "PgBouncer did not start."
                    time.sleep(0.01)
                yield f"postgresql://{given['user']}@/{given['dbname']}?host={folder}&port=6432"
            finally:
                process.kill()


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        cluster.execute("CREATE DATABASE migrated")
        migrate(cluster.url("migrated"))
        yield cluster


@pytest.fixture
def postgres_db(postgres, engine):
    """The URL of a ledger with its tables in place and nothing in them."""
    with database(postgres) as url:
        yield url


@pytest.fixture
def blank_postgres_db(postgres):
    """The URL of a database that sayso has never opened."""
    with database(postgres, "template0") as url:
        yield url
