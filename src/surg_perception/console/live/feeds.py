"""The two WebSockets that feed a page: the state, and the pictures.

Each answers one request with one message. A slow page so gets fewer answers, never older ones, and
a frozen page gets none.
"""

import asyncio
import json
import struct
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from surg_perception.console.live.node import ConsoleNode, Picture
from surg_perception.console.live.readings import Json

_MAX_WAIT_S = 1.0  # for a picture; an empty answer then shows whether the page is still there


class Feeds:
    def __init__(self, node: ConsoleNode) -> None:
        self._node = node
        self._new_picture = asyncio.Event()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/state", self.state),
            web.get("/pictures", self.pictures),
            web.get("/gauze/{key}.jpg", self.thumbnail),
        ]

    async def follow_pictures(self, _: web.Application) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        self._node.on_picture = lambda: loop.call_soon_threadsafe(self._new_picture.set)
        yield
        self._node.on_picture = lambda: None

    async def state(self, request: web.Request) -> web.WebSocketResponse:
        socket, charted_until = web.WebSocketResponse(compress=False), 0.0
        await socket.prepare(request)
        with suppress(ConnectionError):
            async for _ in socket:
                self._node.last_request = now = time.monotonic()
                history = self._node.readings.history(after=charted_until)
                if history:
                    charted_until = history[-1].time
                await socket.send_json(self._state() | {"now": now, "history": history})
        return socket

    async def pictures(self, request: web.Request) -> web.WebSocketResponse:
        socket, sent = web.WebSocketResponse(compress=False), None
        await socket.prepare(request)
        with suppress(ConnectionError):
            async for _ in socket:
                asked = time.monotonic()
                if self._node.picture is sent:
                    self._new_picture.clear()
                    with suppress(asyncio.TimeoutError):
                        await asyncio.wait_for(self._new_picture.wait(), _MAX_WAIT_S)
                picture = self._node.picture
                is_new = picture is not sent
                await socket.send_bytes(_packet(picture, asked) if picture and is_new else b"")
                sent = picture
        return socket

    async def thumbnail(self, request: web.Request) -> web.Response:
        jpeg = self._node.gauze.thumbnail(request.match_info["key"])
        if jpeg is None:
            raise web.HTTPNotFound
        return web.Response(body=jpeg, content_type="image/jpeg")

    def _state(self) -> Json:
        node = self._node
        return node.readings.to_json() | {
            "console_id": node.sender_id,
            "name": node.get_namespace().strip("/"),
            "has_second_run": node.has_second_run,
            "gauze": node.gauze.to_json(),
            "recording": node.recorder and node.recorder.to_json(),
        }


def _packet(picture: Picture, asked: float) -> bytes:
    """The length of a JSON header in four bytes, that header, and the JPEG.

    The header dates the picture relative to the request, which arrived at `asked`. The page knows
    when it sent that, so it can bound the picture's age without sharing our clock.
    """
    timing = {"taken_s": picture.taken - asked, "has_stamp": picture.has_stamp}
    header = json.dumps(timing | picture.notes).encode()
    return struct.pack(">I", len(header)) + header + picture.jpeg
