"""Identities for things that are seen frame after frame."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from surg_perception.arrays import Box

LONGEST_GAP_S = 1.0
_LEAST_OVERLAP = 0.1


@dataclass(frozen=True)
class _Track:
    box: Box
    last_seen: float


def box_overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    low, high = np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])
    shared = np.maximum(high - low, 0).prod()
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return float(shared / (areas - shared))


class BoxTracker:
    """Follows boxes by their overlap. An id is never used twice."""

    def __init__(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._new_ids = itertools.count(1)

    def identify(self, boxes: Sequence[Box], stamp: float) -> list[int]:
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if 0 <= stamp - track.last_seen <= LONGEST_GAP_S
        }
        known = list(self._tracks)
        overlaps = np.array(
            [[box_overlap(box, track.box) for track in self._tracks.values()] for box in boxes]
        ).reshape(len(boxes), len(known))
        matches = {
            row: known[column]
            for row, column in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
            if overlaps[row, column] >= _LEAST_OVERLAP
        }
        ids = [matches.get(row) or next(self._new_ids) for row in range(len(boxes))]
        self._tracks |= {
            track_id: _Track(box, stamp) for track_id, box in zip(ids, boxes, strict=True)
        }
        return ids
