"""The faults. Each begins on entering its block and is over on leaving it."""

import os
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

from sqlalchemy.exc import OperationalError

from towline.core.base.clock import DAY, HOUR, SECOND

ANYWHERE, ON_POSTGRES = {}, {}
OTHER_BACKENDS = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def fault(among):
    def enter(function):
        among[function.__name__] = contextmanager(function)
        return among[function.__name__]

    return enter


@fault(ANYWHERE)
def client_connections_cut(rig, random):
    for replica in rig.replicas:
        replica.door.cut()
        replica.door.lose_answers(b" 200 OK", random.randint(3, 10))
    yield


@fault(ANYWHERE)
def disk_full(rig, random):
    """No file of a server, its log included, can be written past a size. SQLite's log tears there."""
    wal = rig.replicas[0].data_dir / "towline.db-wal"
    size = random.choice([0, wal.stat().st_size + random.randrange(20_000)]) if wal.exists() else 0
    _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    for replica in rig.replicas:
        resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (size, unlimited))
    yield
    for replica in rig.replicas:
        if replica.process:
            resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))


@fault(ANYWHERE)
def clock_forward(rig, random):
    rig.move_clock(random.randint(1, 120) * SECOND)
    yield


@fault(ANYWHERE)
def clock_back(rig, random):
    step = random.randint(1, 3_600) * SECOND
    rig.move_clock(-step)
    yield
    rig.move_clock(step)


@fault(ANYWHERE)
def clock_wrong_by_days(rig, random):
    """For longer than an idempotency key is kept, but not than the budget's window or a task's claim."""
    step = random.choice([-1, 1]) * random.randint(DAY + HOUR, 2 * DAY)
    rig.move_clock(step)
    yield
    rig.move_clock(-step)


@fault(ANYWHERE)
def slack_slow(rig, random):
    """Some answers come after the bot has given up, and one post lands after it was sent again."""
    rig.slack.fail("chat.postMessage", "late")
    rig.slack.fail("*", "slow", times=3, seconds=random.choice([0.3, 1.5]))
    yield
    rig.slack.land_late()


@fault(ANYWHERE)
def slack_rate_limited(rig, random):
    rig.slack.fail(random.choice(["chat.postMessage", "*"]), "rate_limited", times=2)
    yield


@fault(ANYWHERE)
def slack_failing(rig, random):
    for kind in random.sample(["drop", "drop", "reset", "server_error", "error"], 4):
        rig.slack.fail("chat.postMessage", kind)
    yield


@fault(ANYWHERE)
def slack_repetitive(rig, random):
    rig.slack.fail_events("held", 3)
    rig.slack.fail_events("doubled", 20)
    yield
    rig.slack.release_events(reverse=True)


@fault(ANYWHERE)
def slack_absent(rig, random):
    rig.slack.go_down()
    yield
    rig.slack.heal()


@fault(ON_POSTGRES)
def postgres_failed_over(rig, random):
    rig.fail_over()
    yield


@fault(ON_POSTGRES)
def database_far_away(rig, random):
    rig.line.delay_seconds = random.choice([0.001, 0.002, 0.02])
    yield
    rig.line.delay_seconds = 0


@fault(ON_POSTGRES)
def postgres_disk_full(rig, random):
    """The next backend to write its log cannot, and PostgreSQL goes through crash recovery."""
    backends = []
    with suppress(OperationalError):
        backends = rig.rows(f"SELECT pid FROM {OTHER_BACKENDS}")

    def limit(size):
        for (pid,) in backends:
            # As the cluster's own user. A backend that has left meanwhile needs no limit.
            command = ["prlimit", f"--fsize={size}:", "--core=0", f"--pid={pid}"]
            subprocess.run(command, user=rig.cluster.folder.stat().st_uid, capture_output=True)

    limit(0)
    yield
    limit("unlimited")


@fault(ON_POSTGRES)
def replica_frozen(rig, random):
    replica = random.choice(rig.replicas)
    os.kill(replica.process.pid, signal.SIGSTOP)
    yield
    if replica.process:
        os.kill(replica.process.pid, signal.SIGCONT)


@fault(ON_POSTGRES)
def database_connections_cut(rig, random):
    rig.line.cut()
    # It may be in recovery from another fault.
    with suppress(OperationalError):
        rig.rows(f"SELECT pg_terminate_backend(pid) FROM {OTHER_BACKENDS}")
    rig.line.lose_answers(b"COMMIT\0", random.randint(5, 20))
    yield
    rig.line.lose_answers(b"", 0)


@fault(ON_POSTGRES)
def postgres_restarted(rig, random):
    """An immediate stop, so that it comes back through crash recovery."""
    rig.cluster.stop()
    try:
        yield
    finally:
        rig.cluster.start()
