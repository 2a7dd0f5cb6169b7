"""`GET /client`: a small wheel for agents' machines, packed from the files that this server runs.

So it needs no checkout, build tool or package index, and always has the server's own version.
"""

import asyncio
import base64
import hashlib
import io
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from aiohttp import web

import towline
from towline.core.base.client import CLIENT_PACKAGE, wheel_name
from towline.core.base.errors import NotFound
from towline.sdk.versions import VERSION_HEADER

REQUIREMENTS = (
    "agent-client-protocol>=1.2,<2",
    "certifi",
    "click>=8.2",
    "httpx>=0.28",
    "msgspec>=0.21",
    "pydantic>=2.11,<3",
    # Without it, httpx searches the import path for it several times in every request.
    "sniffio",
    "tomlkit>=0.13",
)
FILES = {
    "sdk": ("**/*.py",),
    "cli": ("*.py", "books/*.py", "commands/*.py", "doctor/*.py"),
    "core": ("__init__.py", "base/*.py", "query/__init__.py", "query/language/*.py"),
}
"""With `core/query/language`, `towline query` can read a question and print the server's answer."""
ONLY_FOR_THE_SERVER = (
    "cli/doctor/stopped.py",
    "cli/logs.py",
    "core/base/caller.py",
    "core/base/client.py",
    "core/base/config.py",
    "core/base/services.py",
    "core/base/settings.py",
    "core/query/language/definitions.py",
    "core/query/language/formulas.py",
    "core/query/language/periods.py",
)


def add_to(app: web.Application) -> None:
    version = metadata.version("towline")

    async def redirect(request: web.Request) -> web.Response:
        # Relative, so that it also holds behind a proxy that serves Towline under a path.
        raise web.HTTPFound(f"client/{wheel_name()}")

    async def download(request: web.Request) -> web.Response:
        if request.match_info["name"] != wheel_name():
            raise NotFound(f"This server's client is /client/{wheel_name()}.")
        wheel = await asyncio.to_thread(build)
        return web.Response(body=wheel, content_type="application/zip", headers={"Cache-Control": "no-cache"})

    async def name_version(request: web.Request, response: web.StreamResponse) -> None:
        response.headers[VERSION_HEADER] = version

    app.add_routes([web.get("/client", redirect), web.get("/client/{name}", download)])
    app.on_response_prepare.append(name_version)


@cache
def build() -> bytes:
    """Its entries have no dates, so every replica gives the same bytes."""
    info = "-".join(wheel_name().split("-")[:2]) + ".dist-info"
    files = dict(_sources()) | {f"{info}/{name}": text.encode() for name, text in _description().items()}
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _sources() -> Iterator[tuple[str, bytes]]:
    yield "towline/__init__.py", Path(towline.__file__).read_bytes()
    yield "towline/py.typed", b""
    for package, patterns in FILES.items():
        folder = Path(str(resources.files(f"towline.{package}")))
        for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
            name = f"{package}/{path.relative_to(folder).as_posix()}"
            if name not in ONLY_FOR_THE_SERVER:
                yield f"towline/{name}", path.read_bytes()


def _description() -> dict[str, str]:
    server = metadata.distribution("towline")
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {CLIENT_PACKAGE}",
        f"Version: {server.version}",
        "Summary: Towline's SDK, hook and commands, without its server",
        "License-Expression: MIT",
        "License-File: LICENSE",
        f"Requires-Python: {server.metadata['Requires-Python']}",
        *(f"Requires-Dist: {requirement}" for requirement in REQUIREMENTS),
    ]
    scripts = [f"{script.name} = {script.value}" for script in server.entry_points]
    return {
        "METADATA": "\n".join([*fields, ""]),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: towline\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "\n".join(["[console_scripts]", *scripts, ""]),
        "licenses/LICENSE": server.read_text("licenses/LICENSE") or "",
    }


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
