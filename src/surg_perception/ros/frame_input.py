"""Gathers the camera's topics into frames: the newest picture, its right partner, calibrations."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

from rclpy.node import Node

from surg_perception.camera.calibration import CameraInfo
from surg_perception.camera.clock import StampRepair
from surg_perception.camera.encodings import BitDepth
from surg_perception.camera.frame import Frame, RightView
from surg_perception.messages.camera_info import info_topic, is_rectified, read_camera_info
from surg_perception.messages.images import Message, decode_image
from surg_perception.ros.camera_input import CameraInput
from surg_perception.ros.newest import Newest

_MAX_WAIT_S = 0.015  # a picture that has waited longer is dropped if a newer one has come
_RIGHT_FRAMES_KEPT = 6
_MAX_RIGHT_DELAY_S = 0.015  # extra time allowed for the right frame's delivery


def _repaired_stamp(message: Message, repair: StampRepair) -> float:
    stamp = message.header.stamp
    return repair.repair(stamp.sec * 10**9 + stamp.nanosec, time.monotonic_ns()) / 1e9


class FrameInput:
    """The executor's thread stores messages, and the perception node's worker takes them."""

    def __init__(
        self,
        node: Node,
        stereo_tolerance_s: float,
        topics: tuple[str, str] = ("image_raw", "right/image_raw"),
    ) -> None:
        self.received = 0
        self.last_arrival = time.monotonic()
        self._inbox: Newest[tuple[Message, float, float]] = Newest(2)
        self._overtaken = 0
        self.left = CameraInput(node, topics[0], partial(self._on_left, StampRepair()))
        self._right = CameraInput(node, topics[1], partial(self._on_right, StampRepair()))
        self._inputs = [self.left, self._right]
        self._left_depth, self._right_depth = BitDepth(), BitDepth()
        self._tolerance_s = stereo_tolerance_s
        self._infos: dict[str, CameraInfo] = {}
        self._right_views: deque[RightView] = deque(maxlen=_RIGHT_FRAMES_KEPT)
        self._right_arrived = threading.Condition()
        for name, camera in (("camera_info", self.left), ("right/camera_info", self._right)):
            unmapped = node.resolve_topic_name(name, only_expand=True)
            topic = info_topic(camera.topic) if node.resolve_topic_name(name) == unmapped else name
            self._inputs.append(CameraInput(node, topic, partial(self._on_info, name)))

    def refresh(self) -> None:
        for each in self._inputs:
            each.refresh()

    @property
    def dropped(self) -> int:
        return self._inbox.dropped + self._overtaken

    def close(self) -> None:
        self._inbox.close()

    def messages(self) -> Iterator[tuple[Message, float]]:
        """Pictures and their stamps, until closed. Two that arrive together are both given."""
        while item := self._inbox.take():
            message, stamp, arrival = item
            if len(self._inbox) and time.monotonic() - arrival > _MAX_WAIT_S:
                self._overtaken += 1
            else:
                yield message, stamp

    def frame(self, message: Message, stamp: float) -> Frame:
        """Raises FrameError."""
        return Frame(
            decode_image(message, self._left_depth),
            stamp,
            self._infos.get("camera_info"),
            self._await_right(stamp),
            self._infos.get("right/camera_info"),
            is_rectified(self.left.topic),
        )

    def _await_right(self, stamp: float) -> list[RightView] | None:
        """Waits briefly, unless a right frame that is late enough to be the partner has come."""
        if not (self._right.linked or self._right_views):
            return None
        views, earliest = self._right_views, stamp - self._tolerance_s
        with self._right_arrived:
            self._right_arrived.wait_for(
                lambda: views and (views[-1].stamp or 0) >= earliest,
                self._tolerance_s + _MAX_RIGHT_DELAY_S,
            )
            return list(views)

    def _on_left(self, repair: StampRepair, message: Message) -> None:
        self.received += 1
        self.last_arrival = time.monotonic()
        self._inbox.put((message, _repaired_stamp(message, repair), self.last_arrival))

    def _on_right(self, repair: StampRepair, message: Message) -> None:
        view = RightView(
            partial(decode_image, message, self._right_depth), _repaired_stamp(message, repair)
        )
        with self._right_arrived:
            self._right_views.append(view)
            self._right_arrived.notify()

    def _on_info(self, name: str, message: Message) -> None:
        self._infos[name] = read_camera_info(message)
