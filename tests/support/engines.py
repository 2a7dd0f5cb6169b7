"""A throwaway MariaDB server and a Trino of one node, on loopback."""

import getpass
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pymysql
import trino

from tests.support.postgres import free_port

TRINO = Path(__file__).parents[2] / "build" / "engines" / "trino"
START_SECONDS = 200


def find_mariadb():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


def find_trino():
    return (TRINO / "opt" / "trino-server").is_dir()


class _Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="towline-engine-"))
        self.port = free_port()

    def _start(self, command):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def wait(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(pymysql.Error, trino.exceptions.Error, trino.exceptions.HttpError):
                self.execute(self.READY)
                return self
            time.sleep(0.2)
        raise AssertionError(f"It did not start:\n{(self.folder / 'log').read_text()[-3_000:]}")

    def remove(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


class MariaDb(_Server):
    READY = "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4"

    def __init__(self):
        super().__init__()
        common = ["--no-defaults", f"--datadir={self.folder / 'data'}", f"--user={getpass.getuser()}"]
        common.append("--innodb-log-file-size=16M")
        install = [
            "mariadb-install-db",
            *common,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, check=True, capture_output=True)
        listen = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        # Settings that Towline must not depend on.
        unusual = ["--default-time-zone=+05:30", "--sql-mode=ANSI,EMPTY_STRING_IS_NULL"]
        self._start([find_mariadb(), *common, *listen, *unusual, "--innodb-flush-log-at-trx-commit=0"])

    def url(self, user="root"):
        return f"mariadb://{user}@127.0.0.1:{self.port}/shop"

    def execute(self, statement):
        with (
            pymysql.connect(host="127.0.0.1", port=self.port, user="root", autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES', time_zone = '+00:00'")
            if statement != self.READY:
                connection.select_db("shop")
            cursor.execute(statement)
            return list(cursor.fetchall())


class Trino(_Server):
    READY = "SELECT count(*) FROM tpch.tiny.region"
    RIGHTS = (
        {
            "user": "clerk",
            "table": "t.*",
            "privileges": ["SELECT"],
            "columns": [{"name": "pay", "allow": False}],
        },
        {"user": "clerk", "privileges": []},
        {"privileges": ["SELECT", "INSERT", "OWNERSHIP"]},
    )

    def __init__(self, java_options=("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms2G")):
        """By default Java is set for many short queries on few cores."""
        super().__init__()
        server = TRINO / "opt" / "trino-server"
        (self.folder / "plugin").mkdir()
        (self.folder / "etc" / "catalog").mkdir(parents=True)
        for name, settings in {"memory": "", "tpch": "tpch.double-type-mapping=DECIMAL\n"}.items():
            (self.folder / "plugin" / name).symlink_to(server / "plugin" / name)
            (self.folder / "etc" / "catalog" / f"{name}.properties").write_text(
                f"connector.name={name}\n{settings}"
            )
        (self.folder / "etc" / "config.properties").write_text(
            f"coordinator=true\nnode-scheduler.include-coordinator=true\nhttp-server.http.port={self.port}\n"
            f"discovery.uri=http://127.0.0.1:{self.port}\nhttp-server.log.enabled=false\n"
            "task.concurrency=1\nquery.max-history=500\n"
        )
        (self.folder / "etc" / "access-control.properties").write_text(
            "access-control.name=file\nsecurity.config-file=etc/rules.json\n"
        )
        (self.folder / "etc" / "rules.json").write_text(json.dumps({"tables": self.RIGHTS}))
        settings = {
            "config": "etc/config.properties",
            "node.environment": "test",
            "node.id": "one",
            "node.internal-address": "127.0.0.1",
            "node.bind-ip": "127.0.0.1",
            "node.data-dir": "data",
        }
        java = [TRINO / "bin" / "java", "-Xmx2G", *java_options, "-cp", f"{server / 'lib'}{os.sep}*"]
        self._start(
            [*java, *(f"-D{key}={value}" for key, value in settings.items()), "io.trino.server.TrinoServer"]
        )

    def url(self, user="towline"):
        return f"trino://{user}@127.0.0.1:{self.port}/memory/default"

    def execute(self, statement):
        with trino.dbapi.connect(
            host="127.0.0.1", port=self.port, user="tests", catalog="memory", schema="default", timezone="UTC"
        ) as connection:
            return connection.cursor().execute(statement).fetchall()
