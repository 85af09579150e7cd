"""Where gauze was last seen, as a message."""

import cv2
import numpy as np

from surg_perception.gauze.tracking import NOTICE, GauzeTracker, Sighting
from surg_perception.messages.images import Factory, Message, time_message

TOPIC, TYPE = "gauze/history", "surg_msgs/msg/GauzeHistory"


class HistoryMessages:
    """Encodes a thumbnail only when its sighting has changed."""

    def __init__(self, make: Factory) -> None:
        self._make = make
        self._made: dict[tuple[int, float, bool], Message] = {}

    def message(self, tracker: GauzeTracker, header: Message) -> Message:
        groups = (tracker.out_of_view(), False), (tracker.in_view(), True)
        sightings = {(s.track_id, s.last_seen, seen): s for group, seen in groups for s in group}
        self._made = {
            key: self._made.get(key) or self._sighting(sighting, in_view=key[2])
            for key, sighting in sightings.items()
        }
        return self._make(
            TYPE,
            header=header,
            notice=NOTICE,
            sightings=list(self._made.values()),
            forgotten=tracker.forgotten,
        )

    def _sighting(self, sighting: Sighting, in_view: bool) -> Message:
        _, jpeg = cv2.imencode(".jpg", sighting.thumbnail(), [cv2.IMWRITE_JPEG_QUALITY, 70])
        return self._make(
            "surg_msgs/msg/GauzeSighting",
            track_id=sighting.track_id,
            first_seen=time_message(round(sighting.first_seen * 1e9), self._make),
            last_seen=time_message(round(sighting.last_seen * 1e9), self._make),
            in_view=in_view,
            touched=sighting.touched,
            box=np.array(sighting.box, np.int32),
            thumbnail_jpeg=jpeg.ravel(),
        )
