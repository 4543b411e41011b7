"""A throwaway PostgreSQL server, which listens only on a socket in its own folder."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg


def binaries() -> Path | None:
    """The folder of `initdb` and `postgres`: the one on PATH, or Debian's newest."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    packaged = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((each.parent for each in packaged), key=lambda it: float(it.parent.name), default=None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


class Cluster:
    def __init__(self, *, durable: bool = False, primary: "Cluster | None" = None) -> None:
        """Without `durable` it skips fsync, which only a crash of the whole machine would show."""
        if not (found := binaries()):
            raise RuntimeError("PostgreSQL is not installed. Install it, or put its initdb on PATH.")
        self._binaries = found
        self._durable = durable
        self._primary = primary
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        # Not under TMPDIR: the server's user has to reach it, and a socket's path has about 100 bytes.
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-pg-", dir="/tmp"))
        self._as: dict[str, Any] = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if self._primary:
            program, options = "pg_basebackup", ["-d", self._primary.url(), "-R", "--checkpoint=fast"]
        else:
            program, options = "initdb", ["-U", "sayso", "-A", "trust", "-E", "UTF8", "--no-locale"]
        command = [self._binaries / program, "-D", "data", "--no-sync", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def pid(self) -> int:
        """The server's first process, of which all its others are children."""
        assert self._process
        return self._process.pid

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://sayso@/{database}?host={self._folder}&port=5432"

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement.encode())

    def replica(self) -> "Cluster":
        """A server that starts as a copy of this one, and follows it."""
        return Cluster(durable=self._durable, primary=self)

    def wait_for_replica(self) -> None:
        """From the time that this returns, every commit that a client has heard of is on the replica."""
        self.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.execute("SELECT pg_reload_conf()")
        with psycopg.connect(self.url(), autocommit=True) as connection:
            while not connection.execute(
                "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"
            ).rowcount:
                time.sleep(0.05)
            connection.execute("CREATE TABLE caught_up (); DROP TABLE caught_up")

    def promote(self) -> None:
        self.execute("SELECT pg_promote()")

    def start(self) -> None:
        settings = {
            "listen_addresses": "",
            "port": 5432,
            "unix_socket_directories": self._folder,
            "max_connections": 200,
            "shared_buffers": "32MB",
            "fsync": self._durable,
            "full_page_writes": self._durable,
        }
        command = [self._binaries / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._as)
        while self._process.poll() is None:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")

    def stop(self) -> None:
        """As in a crash: no checkpoint is written, and the next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
