"""Identities for gauze, and where each piece was last seen. It assists a count, and is none."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from surg_perception.arrays import Box, Image, Point, size_of
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.gauze.pieces import GauzePiece
from surg_perception.tracking import LONGEST_GAP_S, box_overlap, cheapest_pairs

NOTICE = "This assists the surgical count. It does not replace it."
MAX_SIGHTINGS = 200
_MIN_OVERLAP = 0.1
_MIN_SEEN_S = 0.3
_TOUCH_REACH = 0.03  # of the field of view's width
_TOUCH_MEMORY_S = 1.0


@dataclass(frozen=True)
class Sighting:
    """One stay of a piece in view. A piece that comes back after a second starts another."""

    track_id: int
    first_seen: float
    last_seen: float
    last_touched: float
    box: Box
    picture: Image  # the whole field of view, small: the camera will have moved
    field: FieldOfView

    @property
    def touched(self) -> bool:
        """Whether a tip was at it when it was last seen, so that it may have been carried off."""
        return self.last_seen - self.last_touched <= _TOUCH_MEMORY_S

    def thumbnail(self) -> Image:
        corners = np.reshape(self.box, (2, 2)) - self.field.box[:2]
        start, end = (corners * size_of(self.picture) // self.field.size).tolist()
        boxed = cv2.rectangle(self.picture.copy(), start, end, (255, 235, 60), 2)
        width, height = self.field.size
        return cv2.resize(boxed, (320, max(1, 320 * height // width)))


class GauzeTracker:
    """Follows pieces by the overlap of their boxes. An id is never used twice."""

    def __init__(self) -> None:
        self._new_ids = itertools.count(1)
        self._live: list[Sighting] = []
        self._past: list[Sighting] = []
        self.forgotten = 0  # sightings that no longer fit

    def reset(self) -> None:
        self._live, self._past, self.forgotten = [], [], 0

    def in_view(self) -> list[Sighting]:
        return list(filter(_lasted, self._live))

    def out_of_view(self) -> list[Sighting]:
        return list(self._past)

    def expire(self, stamp: float) -> None:
        ended = [s for s in self._live if not 0 <= stamp - s.last_seen <= LONGEST_GAP_S]
        gone = {sighting.track_id for sighting in ended}
        self._live = [sighting for sighting in self._live if sighting.track_id not in gone]
        self._past += filter(_lasted, ended)
        self.forgotten += max(0, len(self._past) - MAX_SIGHTINGS)
        del self._past[:-MAX_SIGHTINGS]

    def follow(
        self,
        pieces: Sequence[GauzePiece],
        tips: Sequence[Point],
        stamp: float,
        picture: Image,
        field: FieldOfView,
    ) -> list[GauzePiece]:
        self.expire(stamp)
        costs = [[1 - box_overlap(piece.box, s.box) for s in self._live] for piece in pieces]
        matches = cheapest_pairs(costs, 1 - _MIN_OVERLAP)
        followed = []
        for row, piece in enumerate(pieces):
            if row not in matches:
                matches[row] = len(self._live)
                self._live.append(
                    Sighting(
                        next(self._new_ids), stamp, stamp, -math.inf, piece.box, picture, field
                    )
                )
            before = self._live[matches[row]]
            touched = any(_near(tip, piece.box, _TOUCH_REACH * field.size[0]) for tip in tips)
            self._live[matches[row]] = replace(
                before,
                last_seen=stamp,
                last_touched=stamp if touched else before.last_touched,
                box=piece.box,
                picture=picture,
                field=field,
            )
            followed.append(replace(piece, track_id=before.track_id))
        return followed


def _lasted(sighting: Sighting) -> bool:
    return sighting.last_seen - sighting.first_seen >= _MIN_SEEN_S


def _near(point: Point, box: Box, reach: float) -> bool:
    return all(box[i] - reach <= point[i] <= box[i + 2] + reach for i in (0, 1))
