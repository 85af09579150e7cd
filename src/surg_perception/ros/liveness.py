"""Tells a live camera from a recording, as far as the graph and the stamps can show it."""

import math
from time import monotonic
from typing import Any

from surg_perception.messages.images import IMAGE_TYPES, Message
from surg_perception.ros.runtime import BaseNode

PLAYER_TOPIC = "/surg_perception/playing"  # identifies `player`, whatever its node's name
_BAG_PLAYER_TYPE = "rosbag2_interfaces/msg/ReadSplitEvent"  # identifies `ros2 bag play`
_UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"  # the middleware's name for a node not yet discovered
MAX_STAMP_ERROR_S = 2.0
_NodeName = tuple[str, str]  # name, namespace


class Liveness:
    def __init__(self, node: BaseNode[Any], camera_topic: str) -> None:
        self._node = node
        self._topics = camera_topic, f"{camera_topic}/compressed"
        self._simulated_time = bool(node.get_parameter("use_sim_time").value)
        self._played = False
        self._last_played = -math.inf

    def refresh(self) -> None:
        """Call often, and whenever a new camera has been subscribed to."""
        if self._played:
            self._last_played = monotonic()
        self._played = self._is_played()

    def _is_played(self) -> bool:
        topics = dict(self._node.get_topic_names_and_types())
        players = {
            publisher
            for topic, types in topics.items()
            if topic == PLAYER_TOPIC or _BAG_PLAYER_TYPE in types
            for publisher in self._publishers(topic)
        }
        if not players:
            return False
        pictures = [topic for topic, types in topics.items() if set(types) & set(IMAGE_TYPES)]
        sources = self._upstream(pictures)
        return bool(sources & players) or any(name == _UNKNOWN_NODE for name, _ in sources)

    def why_not_live(self, header: Message) -> str:
        """Why the frame with this header is not live. Empty if it is."""
        if self._simulated_time:
            return "the clock is simulated"
        # A player's last frames may arrive after it has gone, with stamps that still look recent.
        if self._played or monotonic() - self._last_played <= MAX_STAMP_ERROR_S:
            return "a player sends the pictures"
        if not abs(self._node.age(header)) <= MAX_STAMP_ERROR_S:
            return "the stamps are not of the present"
        return ""

    def _upstream(self, picture_topics: list[str]) -> set[_NodeName]:
        """The camera's publishers, and theirs in turn: a rectifier may stand behind a player."""
        readers = {
            topic: _names(self._node.get_subscriptions_info_by_topic(topic))
            for topic in picture_topics
        }
        found: set[_NodeName] = set()
        topics = list(self._topics)
        while new := {name for topic in topics for name in self._publishers(topic)} - found:
            found |= new
            topics = [topic for topic in picture_topics if readers[topic] & new]
        return found

    def _publishers(self, topic: str) -> set[_NodeName]:
        return _names(self._node.get_publishers_info_by_topic(topic))


def _names(endpoints: list[Any]) -> set[_NodeName]:
    return {(endpoint.node_name, endpoint.node_namespace) for endpoint in endpoints}
