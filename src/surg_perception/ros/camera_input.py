"""A subscription that matches the camera's message type and QoS."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from surg_perception.messages import camera_info
from surg_perception.messages.images import IMAGE_TYPES, Message
from surg_perception.ros.runtime import message_class

_TYPES = (*IMAGE_TYPES, camera_info.TYPE)
# With room for only one, the next frame would evict one whose lost fragments are being resent.
_QUEUE_DEPTH = 4


class _Link(NamedTuple):
    topic: str
    type: str
    reliable: bool
    latched: bool


class CameraInput:
    """Takes the raw topic if it is published, else the compressed one, with the camera's own QoS.

    No fixed reliability suits every camera: a reliable subscriber hears nothing from a best-effort
    camera, and a best-effort one loses nearly every large frame from a reliable camera.
    """

    def __init__(self, node: Node, topic: str, on_frame: Callable[[Message], None]) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self._node = node
        self._on_frame = on_frame
        self._subscription: Any = None
        self._link: _Link | None = None

    @property
    def linked(self) -> bool:
        return self._link is not None

    def describe(self) -> str:
        if self._link is None:
            return f"no publisher on {self.topic}"
        topic, _, reliable, _ = self._link
        return f"{topic}, {'reliable' if reliable else 'best effort'}"

    def refresh(self) -> None:
        """Call often: cameras start late, and come back with other settings."""
        link = self._published(self.topic) or self._published(f"{self.topic}/compressed")
        if link == self._link:
            return
        self.close()
        self._link = link
        if link is not None:
            qos = QoSProfile(depth=_QUEUE_DEPTH)
            if not link.reliable:
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            if link.latched and link.type == camera_info.TYPE:  # some drivers send it only once
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            self._subscription = self._node.create_subscription(
                message_class(link.type), link.topic, self._on_frame, qos
            )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._link = self._subscription = None

    def _published(self, topic: str) -> _Link | None:
        cameras = [
            p for p in self._node.get_publishers_info_by_topic(topic) if p.topic_type in _TYPES
        ]
        if not cameras:
            return None
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in cameras)
        latched = all(p.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in cameras)
        return _Link(topic, cameras[0].topic_type, reliable, latched)
