"""Turns the overlay into what a page draws: a JPEG, and the outlines that can be clicked."""

import json
import math
import struct
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from surg_perception.console.live.readings import Json
from surg_perception.messages.images import Message, decode_image

_MAX_WIDTH = 1280
_JPEG_QUALITY = 82
_OUTLINE_WIDTH = 320  # masks are subsampled to about this before they are traced
_DETECTIONS_KEPT = 8


class Overlay(NamedTuple):
    message: Message
    taken: float  # on time.monotonic


class Pictures:
    """Keeps the newest overlay, and encodes it only when a page asks, once for all pages."""

    def __init__(self) -> None:
        self.newest: Overlay | None = None
        self._detections: deque[Message] = deque(maxlen=_DETECTIONS_KEPT)
        self._mask: Message | None = None
        self._encoded: tuple[Overlay, bytes, list[Json]] | None = None

    def put_detections(self, message: Message) -> None:
        self._detections.append(message)

    def put_mask(self, message: Message) -> None:
        self._mask = message

    def packet(self, overlay: Overlay, asked: float) -> bytes:
        """The length of a JSON header in four bytes, that header, and the JPEG.

        The header dates the picture relative to the request, which arrived at `asked`. The page
        knows when it sent that, so it can bound the picture's age without sharing our clock.
        """
        encoded = self._encoded
        if encoded is None or encoded[0] is not overlay:
            encoded = self._encoded = overlay, _jpeg(overlay.message), self._outlines()
        _, jpeg, outlines = encoded
        header = json.dumps({"taken_s": overlay.taken - asked, "outlines": outlines}).encode()
        return struct.pack(">I", len(header)) + header + jpeg

    def _outlines(self) -> list[Json]:
        """Of the newest mask, in fractions of its width and height."""
        mask = self._mask
        if mask is None:
            return []
        # A label means an instrument only in the frame that it is from.
        same = (d for d in reversed(self._detections.copy()) if d.header.stamp == mask.header.stamp)
        tools = [t for t in getattr(next(same, None), "instruments", ()) if not t.predicted]
        step = math.ceil(mask.width / _OUTLINE_WIDTH)
        labels = np.frombuffer(mask.data, np.uint8).reshape(mask.height, mask.width)[::step, ::step]
        scale = step / np.array([mask.width, mask.height])
        outlines = []
        for tool in tools:
            own = (labels == tool.label).view(np.uint8)
            contours, _ = cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            polygons = [cv2.approxPolyDP(c, 1.2, True).reshape(-1, 2) * scale for c in contours]
            outlines.append(
                {"id": tool.track_id, "polygons": [p.round(4).tolist() for p in polygons]}
            )
        return outlines


def _jpeg(message: Message) -> bytes:
    picture = decode_image(message)
    while picture.shape[1] > _MAX_WIDTH:  # halving is several times faster than any other ratio
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
