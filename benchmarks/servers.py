"""Starts Towline and its peers on loopback, and speaks to all of them with one HTTP client."""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import aiohttp

from tests.support.postgres import free_port

ROOT = Path(__file__).parents[1]
SCRATCH = ROOT / ".bench"
BIN = Path(sys.executable).parent
PEER_BIN = SCRATCH / "peers" / "bin"
CCUSAGE = SCRATCH / "node_modules" / ".bin" / "ccusage"
PYTHON_PEERS = ("agent-switchboard[server]==2.6.0", "boring-semantic-layer==0.3.18", "ibis-framework[duckdb]")
RELEASED = "Towline 0.1.0"
RELEASED_COMMIT = "bc51a2caf839c16562d4fad29e8d2ec587177e2c"
RELEASED_BIN = SCRATCH / "released" / "bin"
LITELLM = SCRATCH / "litellm" / "bin" / "litellm"
PORTKEY = SCRATCH / "portkey" / "node_modules" / "@portkey-ai" / "gateway" / "build" / "start-server.js"
PORTKEY_PACKAGE = {
    "dependencies": {"@portkey-ai/gateway": "1.15.2"},
    # With later versions its streams fail.
    "overrides": {"@hono/node-server": "1.13.8"},
}
ONLY_LOOPBACK = (
    "data:text/javascript,import net from 'node:net'; const listen = net.Server.prototype.listen;"
    "net.Server.prototype.listen = function (port, host, done) "
    "{{ return listen.call(this, port, '127.0.0.1', done) }}"
)
"""Portkey has no option for its address, and would listen on every one."""
ADMIN_TOKEN = f"tow_{secrets.token_urlsafe()}"


def _install_with_pip(program: Path, *requirements: str) -> None:
    """Each peer has an environment of its own, in whose `bin` its program is."""
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", program.parents[1]], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", *requirements], check=True)


def install_peers() -> None:
    SCRATCH.mkdir(exist_ok=True)
    _install_with_pip(PEER_BIN / "switchboard", *PYTHON_PEERS)
    _install_with_pip(LITELLM, "litellm[proxy]==1.108.22")
    # The same versions of the libraries, so that only Towline's own code differs.
    same_libraries = f"--constraint={ROOT / 'constraints.txt'}"
    _install_with_pip(RELEASED_BIN / "towline", same_libraries, f"git+{ROOT.as_uri()}@{RELEASED_COMMIT}")
    if not CCUSAGE.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", SCRATCH, "ccusage@20.0.24"], check=True)
    if not PORTKEY.exists():
        (folder := SCRATCH / "portkey").mkdir(exist_ok=True)
        (folder / "package.json").write_text(json.dumps(PORTKEY_PACKAGE))
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder], check=True)
    if not shutil.which("etcd"):
        sys.exit("etcd is not on the PATH. Install it, for example with: apt-get install etcd-server")


def bare_environment(folder: Path) -> dict[str, str]:
    """Nothing of the user's: no program finds their settings, and switchboard never finds its public hub."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "SWITCHBOARD_URL": "http://127.0.0.1:9"}


class Overloaded(RuntimeError):
    """A server answered that the call should be tried again later."""


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    folder: Path
    ready_ms: float
    http: aiohttp.ClientSession
    headers: Mapping[str, str] = field(default_factory=dict)

    async def post(self, path: str, body: object) -> Any:
        async with self.http.post(self.url + path, json=body, headers=self.headers) as response:
            answer = await response.read()
            if response.status != 200:
                failure = Overloaded if response.status == 503 else RuntimeError
                raise failure(f"{path} answered {response.status}: {answer[:500]!r}")
            return json.loads(answer)

    async def call(self, operation: str, /, **body: Any) -> Any:
        return await self.post(f"/v1/{operation}", body)

    async def agents(self, count: int, name: str = "bench") -> list["Server"]:
        """This server, as each of some new Towline agents."""
        token = (await self.call("tokens.create", name=name))["token"]
        holder = replace(self, headers={"Authorization": f"Bearer {token}"})
        made = [await holder.call("agents.register", host="bench", session=str(n)) for n in range(count)]
        return [replace(self, headers={**holder.headers, "Towline-Agent": each["identity"]}) for each in made]

    @property
    def token(self) -> str:
        return self.headers["Authorization"].removeprefix("Bearer ")

    @property
    def environment(self) -> dict[str, str]:
        """For a client process that acts with this token."""
        return bare_environment(self.folder) | {"TOWLINE_URL": self.url, "TOWLINE_TOKEN": self.token}

    def memory_mb(self, kind: str = "VmHWM") -> float:
        """Peak resident memory, or with `VmRSS` the present."""
        found = re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        assert found
        return int(found[1]) / 1024

    def cpu_seconds(self) -> float:
        return (
            sum(
                int(path.read_text().split()[0])
                for path in Path(f"/proc/{self.pid}/task").glob("*/schedstat")
            )
            / 1e9
        )


@asynccontextmanager
async def _started(
    command: Sequence[Any], health: str, environment: Mapping[str, str], config: str = ""
) -> AsyncIterator[Server]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(dir=SCRATCH) as name, Path(name, "log").open("w") as log:
        folder = Path(name)
        (folder / "towline.toml").write_text(config)
        began = time.perf_counter()
        process = subprocess.Popen(
            [str(part).format(port=port, url=url) for part in command],
            env=bare_environment(folder)
            | {key: value.replace("{url}", url) for key, value in environment.items()},
            cwd=folder,
            stdout=log,
            stderr=log,
        )
        try:
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
                while not await _answers(http, url + health):
                    if process.poll() is not None:
                        raise RuntimeError((folder / "log").read_text())
                    await asyncio.sleep(0.01)
                yield Server(url, process.pid, folder, 1000 * (time.perf_counter() - began), http)
        finally:
            process.terminate()
            process.wait()


async def _answers(http: aiohttp.ClientSession, url: str) -> bool:
    try:
        async with http.get(url) as response:
            return response.ok
    except aiohttp.ClientError:
        return False


@asynccontextmanager
async def towline(
    config: str = "", environment: Mapping[str, str] | None = None, *, released: bool = False
) -> AsyncIterator[Server]:
    """With default settings, as its admin. It is this code, or else the `released` version."""
    command = [(RELEASED_BIN if released else BIN) / "towline", "serve", "--port", "{port}"]
    async with _started(
        command, "/readyz", {"TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN, **(environment or {})}, config
    ) as server:
        yield replace(server, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})


@asynccontextmanager
async def switchboard() -> AsyncIterator[Server]:
    command = [PEER_BIN / "switchboard", "serve", "--host", "127.0.0.1", "--port", "{port}", "--db", "hub.db"]
    async with _started(
        [*command, "--log-level", "warning"], "/health", {"SWITCHBOARD_URL": "{url}"}
    ) as server:
        yield server


@asynccontextmanager
async def etcd() -> AsyncIterator[Server]:
    peer = f"http://127.0.0.1:{free_port()}"
    command = [
        *("etcd", "--data-dir", "etcd", "--listen-client-urls", "{url}", "--advertise-client-urls", "{url}"),
        *(
            "--listen-peer-urls",
            peer,
            "--initial-advertise-peer-urls",
            peer,
            "--initial-cluster",
            f"default={peer}",
        ),
    ]
    async with _started(command, "/health", {}) as server:
        yield server


def mock_provider() -> AbstractAsyncContextManager[Server]:
    command = [sys.executable, "-m", "benchmarks.gateway", "{port}"]
    return _started(command, "/", {"PYTHONPATH": str(ROOT)})


def litellm(provider_url: str, key: str) -> AbstractAsyncContextManager[Server]:
    """`key` is both its own and the provider's. It is told to fetch nothing."""
    settings = {"ANTHROPIC_API_BASE": provider_url, "ANTHROPIC_API_KEY": key, "LITELLM_MASTER_KEY": key}
    offline = dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True")
    command = [LITELLM, "--host", "127.0.0.1", "--port", "{port}", "--telemetry", "False"]
    return _started(command, "/health/liveliness", settings | offline)


def portkey() -> AbstractAsyncContextManager[Server]:
    return _started(["node", "--import", ONLY_LOOPBACK, PORTKEY, "--port={port}", "--headless"], "/", {})
