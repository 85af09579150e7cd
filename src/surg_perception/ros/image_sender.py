"""Publishes a topic of large images from a thread of its own.

Sending an image takes a millisecond or so, and ten times that once a subscriber has frozen: Fast
DDS then reopens that subscriber's shared memory for every fragment. rclpy holds the interpreter's
lock meanwhile, so a thread alone does not protect the detections: a costly topic is also sent less.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from surg_perception.messages.images import IMAGE_TYPE, Message
from surg_perception.ros.newest import Newest
from surg_perception.ros.runtime import BaseNode

_QUEUE_LENGTH = 3
# On a fast processor, a byte costs 0.25 ns for healthy subscribers and 2.8 ns for a frozen one.
_MAX_CPU_S, _MAX_CPU_S_PER_BYTE = 0.001, 1.2e-9
_REST_PER_COST = 20


class ImageSender:
    def __init__(self, node: BaseNode[Any], topic: str) -> None:
        self._publisher = node.publisher(IMAGE_TYPE, topic)
        self._queue: Newest[Callable[[], Message]] = Newest(_QUEUE_LENGTH)
        self._closed = threading.Event()
        self._thread = node.start_thread(self._work)

    @property
    def has_subscribers(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def send(self, make_message: Callable[[], Message]) -> None:
        """Never waits. A message that nobody subscribes to, or that is overtaken, is not made."""
        if self.has_subscribers:
            self._queue.put(make_message)

    def close(self) -> None:
        self._queue.close()
        self._closed.set()
        self._thread.join(timeout=1.0)

    def _work(self) -> None:
        was_costly = False
        while make_message := self._queue.take():
            message, started = make_message(), time.thread_time()
            self._publisher.publish(message)
            cost = time.thread_time() - started
            is_costly = cost > _MAX_CPU_S + _MAX_CPU_S_PER_BYTE * len(message.data)
            if is_costly and was_costly:  # the first also pays for new buffers
                self._closed.wait(_REST_PER_COST * cost)
            was_costly = is_costly
