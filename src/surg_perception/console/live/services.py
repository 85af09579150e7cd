"""Calls a ROS service from the web server's event loop."""

import asyncio
import time

from rclpy.node import Node

from surg_perception.errors import UserError
from surg_perception.messages.images import Message
from surg_perception.ros.runtime import message_class

_TIMEOUT_S = 2.0
_POLL_S = 0.005


class Service:
    def __init__(self, node: Node, service_type: str, name: str, server: str) -> None:
        """`server` is what the user calls the node that answers."""
        self._type, self._server = message_class(service_type), server
        self._client = node.create_client(self._type, name)

    async def call(self, **fields: object) -> Message:
        """Raises UserError without an answer in time. The request may still take effect later."""
        deadline, future = time.monotonic() + _TIMEOUT_S, None
        while time.monotonic() < deadline:
            if future is None and self._client.service_is_ready():
                future = self._client.call_async(self._type.Request(**fields))
            if future is not None and future.done():
                return future.result()
            await asyncio.sleep(_POLL_S)
        if future is not None:
            self._client.remove_pending_request(future)
        raise UserError(f"{self._server} does not answer")
