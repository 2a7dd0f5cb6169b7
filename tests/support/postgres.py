"""A throwaway PostgreSQL cluster on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Cluster:
    def __init__(self, durable=False, standby_of=None, port=None):
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="towline-pg-"))
        self.port = port or free_port()
        self.durable = durable
        self._names = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        if standby_of:
            primary = standby_of.url("postgres")
            self._run("pg_basebackup", "-D", "data", "-d", primary, "-R", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "-D", "data", "-U", "towline", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self.binaries / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if self.durable else 'off'}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "-w", "-D", "data")

    def wait_for_standby(self):
        """From now on a commit is answered only once the standby has it, as it has all the earlier ones."""
        self.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.execute("SELECT pg_reload_conf()")
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            # The setting takes effect once the checkpointer has read it, which it does before a checkpoint.
            time.sleep(0.1)
            connection.execute("CHECKPOINT")
            connection.execute("COMMENT ON DATABASE postgres IS 'Replicated up to here'")

    def url(self, name):
        return f"postgresql://towline@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self, template="template1"):
        name = f"test_{next(self._names)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)


@contextmanager
def pooled(cluster, mode):
    """A PgBouncer in front of the cluster. Gives a function from a database's name to its URL there."""
    port, config = free_port(), cluster.folder / f"pgbouncer-{mode}.ini"
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port} user=towline\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {mode}\n"
    )
    with subprocess.Popen([find_pgbouncer(), "-q", config], user=cluster._user) as process:
        try:
            while (
                psycopg.pq.PGconn.ping(f"host=127.0.0.1 port={port}".encode()) == psycopg.pq.Ping.NO_RESPONSE
            ):
                assert process.poll() is None, "PgBouncer did not start"
                time.sleep(0.02)
            yield lambda name: f"postgresql://towline@127.0.0.1:{port}/{name}"
        finally:
            process.kill()
