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
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import aiohttp

from tests.support.postgres import free_port

SCRATCH = Path(__file__).parents[1] / ".bench"
BIN = Path(sys.executable).parent
PEER_BIN = SCRATCH / "peers" / "bin"
CCUSAGE = SCRATCH / "node_modules" / ".bin" / "ccusage"
PYTHON_PEERS = ("agent-switchboard[server]==2.6.0", "boring-semantic-layer==0.3.18", "ibis-framework[duckdb]")
ADMIN_TOKEN = f"tow_{secrets.token_urlsafe()}"


def install_peers() -> None:
    SCRATCH.mkdir(exist_ok=True)
    if not (PEER_BIN / "switchboard").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_BIN.parent], check=True)
        subprocess.run([PEER_BIN / "pip", "install", "--quiet", *PYTHON_PEERS], check=True)
    if not CCUSAGE.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", SCRATCH, "ccusage@20.0.24"], check=True)
    if not shutil.which("etcd"):
        sys.exit("etcd is not on the PATH. Install it, for example with: apt-get install etcd-server")


def bare_environment(folder: Path) -> dict[str, str]:
    """Nothing of the user's: no program finds their settings, and switchboard never finds its public hub."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "SWITCHBOARD_URL": "http://127.0.0.1:9"}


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
                raise RuntimeError(f"{path} answered {response.status}: {answer[:500]!r}")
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
async def towline(config: str = "", environment: Mapping[str, str] | None = None) -> AsyncIterator[Server]:
    """With default settings, as its admin."""
    command = [BIN / "towline", "serve", "--port", "{port}"]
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
