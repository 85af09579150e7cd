"""The camera's frames as they may be stored: black where the privacy gate hides them.

The console records these, so that it never holds a picture that has not passed the gate.
"""

from contextlib import suppress
from typing import Any

from rclpy.time import Time
from std_msgs.msg import Header

from surg_perception.arrays import Image
from surg_perception.camera.calibration import CameraInfo
from surg_perception.camera.frame import Frame
from surg_perception.errors import FrameError
from surg_perception.instruments.geometry import nearest_right
from surg_perception.messages import camera_info
from surg_perception.messages.images import IMAGE_TYPE, Message, image_fields
from surg_perception.result import FrameResult
from surg_perception.ros.image_sender import ImageSender
from surg_perception.ros.runtime import BaseNode, make

GATED = "_gated"  # the underscore hides these topics from `ros2 bag record --all`
CAMERA_TOPICS = ("image_raw", "right/image_raw")


class GatedOutput:
    def __init__(self, node: BaseNode[Any], stereo_tolerance_s: float) -> None:
        self._tolerance_s = stereo_tolerance_s
        self._left, self._right = (_Eye(node, f"{GATED}/{topic}") for topic in CAMERA_TOPICS)

    def publish(self, frame: Frame, result: FrameResult, header: Message) -> None:
        if not self._left.images.has_subscribers:
            return
        nearest = nearest_right(frame)
        # The gate has judged this moment only, so a right picture of another is left out.
        if nearest and abs(nearest[1]) <= self._tolerance_s:
            right, skew_s = nearest
            stamp_ns = Time.from_msg(header.stamp).nanoseconds
            stamp = Time(nanoseconds=stamp_ns and max(0, stamp_ns + round(skew_s * 1e9)))
            right_header = Header(stamp=stamp.to_msg(), frame_id=header.frame_id)
            with suppress(FrameError):
                self._right.publish(right.decode(), frame.right_info, frame, result, right_header)
        self._left.publish(frame.image, frame.info, frame, result, header)

    def close(self) -> None:
        self._left.images.close()
        self._right.images.close()


class _Eye:
    def __init__(self, node: BaseNode[Any], topic: str) -> None:
        self.images = ImageSender(node, topic)
        self._infos = node.publisher(camera_info.TYPE, camera_info.info_topic(topic))

    def publish(
        self,
        image: Image,
        info: CameraInfo | None,
        frame: Frame,
        result: FrameResult,
        header: Message,
    ) -> None:
        if info is not None:
            if frame.named_rectified:
                info = info.without_distortion()  # the name `image_raw` does not say rectified
            self._infos.publish(camera_info.camera_info_message(info, header, make))
        self.images.send(lambda: make(IMAGE_TYPE, **image_fields(result.visible(image), header)))
