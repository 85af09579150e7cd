"""Subscriptions that exist only while they are wanted.

Perception makes no message that nobody subscribes to, so an unwatched console costs little.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from surg_perception.messages.images import Message
from surg_perception.ros.camera_input import CameraInput
from surg_perception.ros.runtime import message_class

Callback = Callable[[Message], None]
Topics = Mapping[str, tuple[str, Callback]]  # each topic's type and callback


class PictureSubscriptions:
    """Delivered at once by `node`'s executor, with the publisher's own reliability."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._inputs: dict[str, CameraInput] = {}

    def keep(self, topics: Mapping[str, Callback]) -> None:
        """Subscribes to these, and to no others. Call often."""
        for topic in self._inputs.keys() - topics.keys():
            self._inputs.pop(topic).close()
        for topic, callback in topics.items():
            if topic not in self._inputs:
                self._inputs[topic] = CameraInput(self._node, topic, callback)
            self._inputs[topic].refresh()


class PolledSubscriptions:
    """Delivered in batches, by a node of their own: rclpy spends a millisecond on every wake-up.

    They are best effort, since no publisher, least of all the controller, may wait for a console.
    """

    def __init__(self, name: str, depth: int, raw: bool = False) -> None:
        """With `raw`, messages arrive serialized."""
        self._node = Node(name, start_parameter_services=False, enable_rosout=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._raw = raw
        self._subscriptions: dict[str, Any] = {}
        self._has_delivered = False

    def poll(self, topics: Topics) -> None:
        """Subscribes to these and to no others, and delivers what has come since the last call."""
        for topic in self._subscriptions.keys() - topics.keys():
            self._node.destroy_subscription(self._subscriptions.pop(topic))
        for topic in topics.keys() - self._subscriptions.keys():
            message_type, callback = topics[topic]
            self._subscriptions[topic] = self._node.create_subscription(
                message_class(message_type),
                topic,
                partial(self._deliver, callback),
                self._qos,
                raw=self._raw,
            )
        for _ in range(self._qos.depth * len(topics)):  # bounded, whatever a publisher's rate
            self._has_delivered = False
            self._executor.spin_once(timeout_sec=0)
            if not self._has_delivered:
                break

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _deliver(self, callback: Callback, message: Message) -> None:
        self._has_delivered = True
        callback(message)
