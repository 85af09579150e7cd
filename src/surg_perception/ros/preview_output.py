"""What the console shows of a frame: the overlay as a small JPEG, and the instruments' outlines.

Drawing it small costs this process less than sending the whole `overlay` and a mask would. The
outlines are JSON in the picture's `format`, so that they cannot be paired with another frame.
"""

import json
import math
from typing import Any

import cv2
import numpy as np

from surg_perception.arrays import Image, size_of
from surg_perception.messages.images import Message
from surg_perception.result import FrameResult
from surg_perception.ros.gated_output import GATED
from surg_perception.ros.newest import Newest
from surg_perception.ros.runtime import BaseNode, make
from surg_perception.scaled_overlay import draw_scaled

PREVIEW_TOPIC = f"{GATED}/preview"
_PREVIEW_TYPE = "sensor_msgs/msg/CompressedImage"
_MAX_WIDTH = 1280
_JPEG_QUALITY = 82
_OUTLINE_WIDTH = 320  # a mask is subsampled to about this before it is traced


class PreviewOutput:
    def __init__(self, node: BaseNode[Any]) -> None:
        self._previews = node.publisher(_PREVIEW_TYPE, PREVIEW_TOPIC)
        self._newest: Newest[tuple[Image, FrameResult, Message]] = Newest()
        self._thread = node.start_thread(self._work)

    def publish(self, image: Image, result: FrameResult, header: Message) -> None:
        """Never waits, and does nothing without a subscriber."""
        if self._previews.get_subscription_count():
            self._newest.put((image, result, header))

    def close(self) -> None:
        self._newest.close()
        self._thread.join(timeout=1.0)

    def _work(self) -> None:
        while item := self._newest.take():
            image, result, header = item
            width, height = size_of(image)
            factor = math.ceil(width / _MAX_WIDTH)  # a whole one is the quickest to resize by
            overlay = draw_scaled(image, result, (width // factor, height // factor))
            _, jpeg = cv2.imencode(".jpg", overlay, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
            notes = {"outlines": _outlines(result), "is_hidden": not result.picture_allowed}
            self._previews.publish(
                make(_PREVIEW_TYPE, header=header, format=json.dumps(notes), data=jpeg)
            )


def _outlines(result: FrameResult) -> list[dict[str, object]]:
    """Each track's polygons, in fractions of the frame's width and height."""
    size = np.array(size_of(result.instrument_mask))
    step = math.ceil(size[0] / _OUTLINE_WIDTH)
    labels = result.instrument_mask[::step, ::step]
    outlines: list[dict[str, object]] = []
    for tool in result.instruments:
        own = (labels == tool.label).view(np.uint8)
        contours, _ = cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        polygons = (cv2.approxPolyDP(c, 1.2, True).reshape(-1, 2) * step / size for c in contours)
        outlines.append({"id": tool.track_id, "polygons": [p.round(4).tolist() for p in polygons]})
    return outlines
