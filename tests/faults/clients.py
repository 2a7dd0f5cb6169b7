"""Concurrent clients that repeat each request until it is answered, and write down every answer."""

import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from tests.faults import approvals
from tests.faults.rig import wait_until
from tests.support.harness import ADMIN_TOKEN

SCOPE = "agent:worker"
RAISE_USD = 5
"""Each task is estimated at, and costs, one dollar, so the limit is also how many may ever have started."""
WEEK = 7 * 86_400
POSTS_IN_A_THREAD = 20


@dataclass
class Answered:
    client: str
    operation: str
    request: dict
    answer: dict
    sent: float
    """When it was first sent, by the harness's clock."""
    heard: float


class Refused(Exception):
    """An answer that no fault excuses."""


class Abandoned(Exception):
    pass


class Client:
    def __init__(self, fleet, name, token=ADMIN_TOKEN):
        self.fleet, self.name = fleet, name
        self.random = random.Random(f"{fleet.seed} {name}")
        self.headers = {"Authorization": f"Bearer {token}"}
        self._routes = random.Random(f"{fleet.seed} {name} routes")
        self._keys = itertools.count()
        self.lines = [
            http.client.HTTPConnection("127.0.0.1", replica.door.port, timeout=30)
            for replica in fleet.rig.replicas
        ]
        fleet.clients.append(self)

    def __call__(self, operation, /, excused=(), **request):
        """`excused` are the codes of failures that count as answers."""
        headers = self.headers | {"Idempotency-Key": f"{self.name}-{next(self._keys)}"}
        sent = time.monotonic()
        while (answer := self._try(operation, request, headers, excused)) is None:
            if self.fleet.abandoned.wait(0.05):
                raise Abandoned
        self.fleet.history.append(Answered(self.name, operation, request, answer, sent, time.monotonic()))
        return answer

    def _try(self, operation, request, headers, excused):
        line = self._routes.choice(self.lines)
        try:
            line.request("POST", f"/v1/{operation}", json.dumps(request).encode(), headers)
            response = line.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            line.close()
            self.fleet.retries["no answer"] += 1
            return None
        if response.status == 503 and response.getheader("Retry-After"):
            self.fleet.retries["503"] += 1
            return None
        if response.status != 200 and not any(code in body for code in excused):
            raise Refused(f"{self.name}: {operation} got {response.status}: {body[:300]!r}")
        return json.loads(body)

    def rounds(self, pause):
        """Count until the fleet stops, with a random pause before each number."""
        for number in itertools.count():
            if self.fleet.stopping.wait(self.random.uniform(0, 2 * pause)):
                return
            yield number


def lock(client):
    for number in client.rounds(0.04):
        resource, seconds = client.random.choice([("a", 0), ("b", 0), ("queued", 0.3)])
        # An owner for each round, so that a lease left to expire is not renewed by the next.
        asked = {"resource": resource, "owner": str(number), "ttl_seconds": 1, "wait_seconds": seconds}
        lease = client("leases.acquire", **asked)
        if lease["status"] == "granted" and client.random.random() < 0.95:
            time.sleep(client.random.uniform(0, 0.06))
            client("leases.release", lease_id=lease["lease_id"])


def talk(client):
    thread = None
    for number in client.rounds(0.25):
        thread = thread if number % POSTS_IN_A_THREAD else None
        thread = client("messages.post", text=f"{client.name} says {number}", thread=thread)["thread"]


def spend(client):
    for number in client.rounds(0.1):
        usd = Decimal(client.random.randint(1, 10**6)).scaleb(-6)
        client("spend.record", id=f"{client.name}-{number}", usd=str(usd))


def work(client):
    for number in client.rounds(0.05):
        taken = client("tasks.take", ttl_seconds=WEEK, wait_seconds=0.5)
        if taken["status"] == "taken":
            task_id = taken["task"]["task_id"]
            time.sleep(client.random.uniform(0.05, 0.2))
            client("spend.record", id=f"{client.name}-{number}", usd="1", task_id=task_id)
            client("tasks.done", task_id=task_id)


def operate(client):
    """Keep more tasks ready than the budget admits, and raise it each time the workers reach it."""
    limit, made = RAISE_USD, 0
    for _ in client.rounds(0.15):
        while made < limit + RAISE_USD:
            made += 1
            client("tasks.create", title=f"Job {made}", estimate_usd="1")
        if client("budgets.status", scope=SCOPE)["state"] == "cap":
            limit += RAISE_USD
            client("budgets.set", scope=SCOPE, limit_usd=str(limit))


def chat(client):
    """A person in Slack, whose words must reach the mirror once."""
    for number in client.rounds(0.5):
        client.fleet.said.append(f"A teammate writes {number}")
        client.fleet.rig.slack.say(client.fleet.said[-1])


AGENTS = {
    "locker": (lock, 4),
    "talker": (talk, 2),
    "spender": (spend, 2),
    "worker": (work, 4),
    "requester": (approvals.ask, 2),
}


class Fleet:
    def __init__(self, rig, seed):
        self.rig, self.seed = rig, seed
        self.history, self.said, self.clients, self.failures = [], [], [], []
        self.retries = Counter()
        self.stopping, self.abandoned = threading.Event(), threading.Event()
        self.admin = Client(self, "admin")
        self.admin("budgets.set", scope=SCOPE, limit_usd=str(RAISE_USD), window_seconds=WEEK)
        jobs = [(operate, Client(self, "operator")), (chat, Client(self, "teammate"))]
        jobs += [(approvals.answer, Client(self, name)) for name in ("allower", "denier")]
        for name, (job, count) in AGENTS.items():
            token = self.admin("tokens.create", name=name)["token"]
            for number in range(count):
                client = Client(self, f"{name[0]}{number}", token)
                identity = client("agents.register", host="rig", session=client.name)["identity"]
                client.headers["Towline-Agent"] = identity
                jobs.append((job, client))
        self._threads = [threading.Thread(target=self._run, args=job, daemon=True) for job in jobs]

    def start(self):
        for thread in self._threads:
            thread.start()

    def make_progress(self, answers=20):
        wanted = len(self.history) + answers
        wait_until(lambda: len(self.history) >= wanted, "the clients to be answered")

    def finish(self):
        """Every request that was begun is answered, so the history is all that may have happened."""
        self.stopping.set()
        wait_until(lambda: not any(thread.is_alive() for thread in self._threads), "the last answers")

    def close(self):
        self.stopping.set()
        self.abandoned.set()
        for replica in self.rig.replicas:
            replica.door.cut()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()
        for client in self.clients:
            for line in client.lines:
                line.close()

    def answered(self, operation, status=None):
        return [
            each
            for each in self.history
            if each.operation == operation and status in (None, each.answer.get("status"))
        ]

    def _run(self, job, client):
        try:
            job(client)
        except Abandoned:
            pass
        except Exception as error:
            self.failures.append(f"{type(error).__name__}: {error}")
