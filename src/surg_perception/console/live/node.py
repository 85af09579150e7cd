"""The console's node. Its executor only stores messages, so that a Stop never waits for it."""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray

from surg_perception.console.live.gauze import GauzeBoard
from surg_perception.console.live.readings import HISTORY_PERIOD_S, Json, Readings
from surg_perception.console.live.recorder import Recorder
from surg_perception.console.live.subscriptions import (
    Callback,
    PictureSubscriptions,
    PolledSubscriptions,
    Topics,
)
from surg_perception.messages import camera_info, gauze_history
from surg_perception.messages.arms import POSE_TYPE, kinematics_topic
from surg_perception.messages.images import IMAGE_TYPE, Message
from surg_perception.messages.results import TOPICS
from surg_perception.parameters.console import ConsoleSettings
from surg_perception.ros.gated_output import CAMERA_TOPICS, GATED
from surg_perception.ros.liveness import MAX_STAMP_ERROR_S
from surg_perception.ros.preview_output import PREVIEW_TOPIC
from surg_perception.ros.runtime import BaseNode

_FRAME_TYPES = {topic.name: topic.type for topic in TOPICS if topic.type != IMAGE_TYPE}
_TYPES = _FRAME_TYPES | {
    "insufflator/state": "surg_msgs/msg/InsufflatorState",
    "insufflator/status": "surg_msgs/msg/EvacuationStatus",
    "insufflator/command": "surg_msgs/msg/InsufflatorCommand",
}
_CHARTED = ("smoke/level", "insufflator/state")
_SHOWN = (
    "camera/source",
    "view/status",
    "instruments/detections",
    "instruments/tips",
    "insufflator/status",
)
_WATCHED_FOR_S = 3.0  # after a page's last request


class Picture(NamedTuple):
    jpeg: bytes
    notes: Json  # its outlines, and whether the privacy gate hides it
    taken: float  # on time.monotonic
    has_stamp: bool  # if not, `taken` is only when it arrived


class ConsoleNode(BaseNode[ConsoleSettings]):
    def __init__(self) -> None:
        super().__init__("console", ConsoleSettings)
        self.readings, self.gauze = Readings(), GauzeBoard()
        self.picture: Picture | None = None
        self.recorder: Recorder | None = None
        self.recordings = Path(self.settings.console_recordings).expanduser().absolute()
        self.last_request = -math.inf
        self.has_second_run = False
        self.on_picture: Callable[[], object] = lambda: None
        self._prefix = self.get_namespace().rstrip("/") + "/"
        self._pictures = PictureSubscriptions(self)
        self._shown = PolledSubscriptions("_console_shown", depth=1)
        self._recorded = PolledSubscriptions("_console_recorded", depth=50, raw=True)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self.every(0.1, self._poll)
        self.every(HISTORY_PERIOD_S, self.readings.sample)

    def close(self) -> None:
        if self.recorder:
            self.recorder.close()
        self._shown.close()
        self._recorded.close()

    def _poll(self) -> None:
        is_watched = time.monotonic() - self.last_request < _WATCHED_FOR_S
        is_recording = self.recorder is not None and self.recorder.is_active
        self._shown.poll(self._shown_topics(is_watched))
        self._recorded.poll(self._recorded_topics() if is_recording else {})
        pictures: dict[str, Callback] = {}
        if is_watched:
            pictures[PREVIEW_TOPIC] = self._on_preview
        else:
            self.picture = None
        for topic in CAMERA_TOPICS if is_recording else ():
            pictures[f"{GATED}/{topic}"] = partial(self._record_picture, f"/{topic}")
        # Two runs that share topics mix their cameras, and one may be set to hide nothing.
        self.has_second_run = self.count_publishers(PREVIEW_TOPIC) > 1
        self._pictures.keep({} if self.has_second_run else pictures)

    def _shown_topics(self, is_watched: bool) -> Topics:
        names = _CHARTED + _SHOWN if is_watched else _CHARTED
        topics: Topics = {name: (_TYPES[name], partial(self._store, name)) for name in names}
        history = {gauze_history.TOPIC: (gauze_history.TYPE, self.gauze.put_history)}
        return {**topics, **history} if is_watched else topics

    def _recorded_topics(self) -> Topics:
        """All but the camera goes under /recorded, where playing the bag can move nothing."""
        arms = filter(None, self.readings.diagnostics("perception").get("arms", "").split(","))
        types = _TYPES | {kinematics_topic(arm): POSE_TYPE for arm in arms}
        topics = {
            topic: (kind, partial(self._record, f"/recorded/{topic.lstrip('/')}", kind))
            for topic, kind in types.items()
        }
        for image in CAMERA_TOPICS:
            info, kind = camera_info.info_topic(image), camera_info.TYPE
            topics[f"{GATED}/{info}"] = kind, partial(self._record, f"/{info}", kind)
        return topics

    def _delay_s(self, header: Message) -> float:
        """A message's age on arrival, or 0 if its stamp is not of our clock, as a bag's is not.

        The page then says that the pictures are not live.
        """
        age = self.age(header)
        return age if 0 < age <= MAX_STAMP_ERROR_S else 0.0

    def _store(self, topic: str, message: Message) -> None:
        self.readings.put(topic, message, self._delay_s(message.header))

    def _on_preview(self, message: Message) -> None:
        delay_s = self._delay_s(message.header)
        taken = time.monotonic() - delay_s
        notes = json.loads(message.format)
        self.picture = Picture(bytes(message.data), notes, taken, has_stamp=delay_s > 0)
        self.on_picture()

    def _on_diagnostics(self, message: Message) -> None:
        for status in message.status:
            if status.name in (f"{self._prefix}perception", f"{self._prefix}capture"):
                self.readings.put(status.name.removeprefix(self._prefix), status)

    def _record(self, topic: str, message_type: str, serialized: bytes) -> None:
        if self.recorder:
            self.recorder.add(topic, message_type, serialized)

    def _record_picture(self, topic: str, image: Message) -> None:
        if self.recorder:
            self.recorder.add_picture(topic, image)
