"""A subscription that fits whatever camera turns up."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from surg_perception.messages.images import Message
from surg_perception.ros.runtime import message_class

_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


class CameraInput:
    """Takes the raw topic if it is published, else the compressed one, with the camera's own QoS.

    Neither reliability would do for all: a reliable subscriber hears nothing from a best-effort
    camera, and a best-effort one loses nearly every large frame from a reliable camera.
    """

    def __init__(self, node: Node, topic: str, on_frame: Callable[[Message], None]) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self._node = node
        self._on_frame = on_frame
        self._subscription: Any = None
        self._link: tuple[str, str, bool] | None = None

    def describe(self) -> str:
        if self._link is None:
            return f"no publisher on {self.topic}"
        topic, _, reliable = self._link
        return f"{topic}, {'reliable' if reliable else 'best effort'}"

    def refresh(self) -> None:
        """Call often: cameras start late, and come back with other settings."""
        link = self._published(self.topic) or self._published(f"{self.topic}/compressed")
        if link == self._link:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._link, self._subscription = link, None
        if link is not None:
            topic, message_type, reliable = link
            reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            self._subscription = self._node.create_subscription(
                message_class(message_type),
                topic,
                self._on_frame,
                QoSProfile(depth=1, reliability=reliability),
            )

    def _published(self, topic: str) -> tuple[str, str, bool] | None:
        cameras = [
            p for p in self._node.get_publishers_info_by_topic(topic) if p.topic_type in _TYPES
        ]
        if not cameras:
            return None
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in cameras)
        return topic, cameras[0].topic_type, reliable
