"""The web server behind every page: on loopback, for its own pages only."""

import asyncio
import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from surg_perception.errors import UserError, one_line

STATIC = Path(__file__).resolve().with_name("static")
_ADDRESS = "127.0.0.1"
_LOOPBACK_NAMES = (_ADDRESS, "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "object-src 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # keeps pictures out of the browser's disk cache
}


def create_app(page: str) -> web.Application:
    """An application that serves static/`page` at `/`, and that folder's files at `/static/`."""

    async def index(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / page)

    app = web.Application(middlewares=[_refuse_strangers, _report_user_errors])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/", index)
    app.router.add_static("/static", STATIC)
    return app


@contextmanager
def serving(app: web.Application, port: int = 0) -> Iterator[str]:
    """Serves from a thread of its own, and yields the URL. If `port` is taken, any free one."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    with _listen(port) as listener:
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield f"http://{_ADDRESS}:{listener.getsockname()[1]}/"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return socket.create_server((_ADDRESS, 0))


@web.middleware
async def _refuse_strangers(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any site that the user visits can make the browser send requests to loopback.

    Such a request names that site in Origin, or in Host if the site has pointed its own name at
    127.0.0.1. Any port is accepted in Host, since an SSH tunnel may change it.
    """
    host = request.headers.get("Host", "")
    if host not in _LOOPBACK_NAMES and host.rpartition(":")[0] not in _LOOPBACK_NAMES:
        raise web.HTTPForbidden(text="This page is served to localhost only.")
    own_origin = f"http://{host}"
    # A browser leaves Origin out of a GET, but still says whether another site caused it.
    from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    follows_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    if request.headers.get("Origin", own_origin) != own_origin or (
        from_elsewhere and not follows_link
    ):
        raise web.HTTPForbidden(text="Requests from other sites are refused.")
    return await handler(request)


@web.middleware
async def _report_user_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (UserError, ValidationError, OSError) as error:
        return web.json_response({"error": one_line(error)}, status=400)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
