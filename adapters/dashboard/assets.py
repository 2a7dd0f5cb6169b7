"""Serving a page's files under a policy that allows nothing from anywhere else, and no inline code."""

from functools import cache
from pathlib import Path

from aiohttp import web

STATIC = Path(__file__).parent / "static"

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
PAGE_HEADER = "Towline-Page"
"""Our scripts send this. Another site cannot, because no preflight is ever granted."""

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def asset_routes(prefix: str, *folders: Path) -> list[web.RouteDef]:
    """`prefix` serves index.html. Of two files with one name, that of the later folder is served."""

    @cache
    def files() -> dict[str, Path]:
        return {path.name: path for folder in folders for path in folder.iterdir() if path.suffix in _TYPES}

    async def serve(request: web.Request) -> web.Response:
        path = files().get(request.match_info.get("name", "index.html"))
        if path is None:
            raise web.HTTPNotFound
        return web.Response(
            body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8", headers=HEADERS
        )

    return [web.get(prefix, serve), web.get(prefix + "static/{name}", serve)]
