"""What the faults are done to: server processes, their database and the Slack sandbox, all on loopback."""

import http.client
import multiprocessing
import socket
import time
from contextlib import ExitStack, closing, suppress

from tests.faults import launcher
from tests.faults.relay import Relay
from tests.support.harness import ADMIN_TOKEN
from tests.support.postgres import Cluster
from tests.support.slack import Slack
from towline.core.store.postgres import Postgres
from towline.core.store.sqlite import FILE_NAME, Sqlite

REPLICAS = 3
START_SECONDS = 90
CONFIG = """
[slack]
post_interval_seconds = 0
retry_seconds = 0.02
timeout_seconds = 1
settle_seconds = 0.05
handover_seconds = 1
sync_seconds = 4
"""

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([launcher.__name__])


class Stuck(Exception):
    """The servers did not get on with their work by themselves."""


def wait_until(check, what, seconds=START_SECONDS):
    deadline = time.monotonic() + seconds
    while not check():
        if time.monotonic() > deadline:
            raise Stuck(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)


class Replica:
    def __init__(self, rig, number):
        self._rig = rig
        self.data_dir = rig.folder / f"data-{number}"
        self.log = rig.folder / f"server-{number}.log"
        self.port = rig.reserve_port()
        self.door = rig.stack.enter_context(closing(Relay(self.port)))
        self.environment = rig.environment.copy()
        self.process = None
        rig.stack.callback(self.kill)

    def start(self):
        rig = self._rig
        options = {"--data-dir": self.data_dir, "--port": self.port, "--config": rig.folder / "towline.toml"}
        arguments = [f"{name}={value}" for name, value in options.items()]
        given = (arguments, self.environment, self.log, rig.folder / "clock", rig.without)
        self.process = _processes.Process(target=launcher.serve, args=given)
        self.process.start()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process.close()
            self.process = None

    def is_ready(self):
        if not self.process.is_alive():
            raise Stuck(f"A server ended by itself: {self.log.read_text()[-1_000:]}")
        line = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        with suppress(OSError, http.client.HTTPException), closing(line):
            line.request("GET", "/readyz")
            with line.getresponse() as response:
                return response.status == 200
        return False


class Rig:
    def __init__(self, database, folder):
        self.folder, self._kind = folder, database
        self.stack = ExitStack()
        self.clock_steps = []
        """When the clock was moved, by the harness's own, and by how many microseconds."""
        self.without = None
        """The guard that servers started from now on lack."""

    def __enter__(self):
        with ExitStack() as self.stack:
            self._build()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *failure):
        self.stack.close()

    def _build(self):
        (self.folder / "towline.toml").write_text(CONFIG)
        (self.folder / "clock").write_bytes(bytes(8))
        self.clock_offset = launcher.shared_offset(self.folder / "clock")
        self.slack = self.stack.enter_context(closing(Slack()))
        self.slack.delivery.ack_seconds = 1
        own = {"HOME": str(self.folder), "TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN}
        self.environment = own | self.slack.environment()
        self.cluster = None
        if self._kind == "postgres":
            ports = self.reserve_port(), self.reserve_port()
            self.cluster, self._spare_port = Cluster(durable=True, port=ports[0]), ports[1]
            self.stack.callback(lambda: self.cluster.remove())
            name = self.cluster.create_database()
            self.url = f"postgresql://towline@127.0.0.1:{ports[0]},127.0.0.1:{ports[1]}/{name}"
            self.line = self.stack.enter_context(closing(Relay(self.cluster.port)))
            self.environment["TOWLINE_DATABASE_URL"] = self.url
        self.replicas = [Replica(self, number) for number in range(REPLICAS if self.cluster else 1)]
        if self.cluster:
            # Only one replica, because a relay slows every statement.
            self.replicas[0].environment["TOWLINE_DATABASE_URL"] = self.line.url(self.cluster.url(name))
        self.database = Postgres(self.url) if self.cluster else Sqlite(self.replicas[0].data_dir / FILE_NAME)
        self.start_the_dead()

    def reserve_port(self):
        """Bound and never listening, a socket keeps the port from other programs while its server is dead."""
        reserved = self.stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        return reserved.getsockname()[1]

    def move_clock(self, step):
        self.clock_offset[0] += step
        self.clock_steps.append((time.monotonic(), step))

    def fail_over(self):
        """Two replicas have both addresses in their URL. For the third, the one address leads elsewhere."""
        old, self.cluster = (
            self.cluster,
            Cluster(durable=True, standby_of=self.cluster, port=self._spare_port),
        )
        try:
            old.wait_for_standby()
        finally:
            old.remove()
        self.cluster.promote()
        self.line.target_port, self._spare_port = self.cluster.port, old.port

    def start_the_dead(self):
        for replica in self.replicas:
            if replica.process is None:
                replica.start()
        for replica in self.replicas:
            wait_until(replica.is_ready, "/readyz")

    def rows(self, statement):
        with self.database.engine(writable=False).begin() as connection:
            return connection.exec_driver_sql(statement).all()
