"""Publishes frames as a camera driver would."""

from contextlib import suppress
from typing import Any

from rclpy.time import Time
from std_msgs.msg import Header

from surg_perception.arrays import Image
from surg_perception.errors import FrameError
from surg_perception.messages import camera_info
from surg_perception.messages.images import IMAGE_TYPE, image_fields
from surg_perception.ros.runtime import BaseNode, make
from surg_perception.sources.recording import RecordedFrame


class CameraOutput:
    """`image_raw`, and the right picture and `camera_info` where the frames have them."""

    def __init__(self, node: BaseNode[Any], is_rectified: bool = False) -> None:
        self._node, self._is_rectified = node, is_rectified
        self._publishers: dict[str, tuple[Any, Any]] = {}
        self.images = self._publishers_of("image_raw")[0]

    def publish(self, frame: RecordedFrame, image: Image, stamp_ns: int) -> None:
        """`image` is the decoded `frame`. The right picture keeps its offset from `stamp_ns`."""
        if right := frame.right:
            right_stamp_ns = stamp_ns + right.stamp_ns - frame.stamp_ns
            with suppress(FrameError):  # perception reports a left frame without a partner
                self._publish("right/image_raw", right, right.decode(), right_stamp_ns)
        self._publish("image_raw", frame, image, stamp_ns)

    def _publishers_of(self, topic: str) -> tuple[Any, Any]:
        if topic not in self._publishers:
            info_topic = camera_info.info_topic(self._node.resolve_topic_name(topic))
            self._publishers[topic] = (
                self._node.publisher(IMAGE_TYPE, topic),
                self._node.publisher(camera_info.TYPE, info_topic),
            )
        return self._publishers[topic]

    def _publish(self, topic: str, frame: RecordedFrame, image: Image, stamp_ns: int) -> None:
        images, infos = self._publishers_of(topic)
        header = Header(stamp=Time(nanoseconds=max(stamp_ns, 0)).to_msg(), frame_id=frame.frame_id)
        info = frame.info
        if info is not None:
            if self._is_rectified:
                info = info.without_distortion()  # the name `image_raw` does not say rectified
            infos.publish(camera_info.camera_info_message(info, header, make))
        images.publish(make(IMAGE_TYPE, **image_fields(image, header)))
