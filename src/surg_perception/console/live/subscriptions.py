"""Subscriptions that exist only while they are wanted.

Perception makes no message that nobody subscribes to, so an unwatched console costs little.
"""

from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from surg_perception.messages.images import IMAGE_TYPE, Message
from surg_perception.ros.camera_input import CameraInput
from surg_perception.ros.runtime import message_class

Topics = Mapping[str, tuple[str, Callable[[Message], None]]]  # each topic's type and callback
_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)


class Subscriptions:
    """Use it from the executor's thread. With `raw`, all but images arrive serialized."""

    def __init__(self, node: Node, raw: bool = False) -> None:
        self._node, self._raw = node, raw
        self._images: dict[str, CameraInput] = {}
        self._others: dict[str, Any] = {}

    def keep(self, topics: Topics) -> None:
        """Subscribes to these, and to no others. Call often."""
        for topic in self._images.keys() - topics.keys():
            self._images.pop(topic).close()
        for topic in self._others.keys() - topics.keys():
            self._node.destroy_subscription(self._others.pop(topic))
        for topic, (message_type, callback) in topics.items():
            if message_type == IMAGE_TYPE:
                if topic not in self._images:
                    self._images[topic] = CameraInput(self._node, topic, callback)
                self._images[topic].refresh()
            elif topic not in self._others:
                # Best effort: no publisher, least of all the controller, may wait for a console.
                self._others[topic] = self._node.create_subscription(
                    message_class(message_type), topic, callback, _QOS, raw=self._raw
                )
