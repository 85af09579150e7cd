"""Where a point of the last frame is now, by the picture's own motion."""

from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Point, size_of
from surg_perception.camera.field_of_view import FieldOfView

_REACH = 64  # pixels of the network's picture; only this much round the point is looked at
_WINDOW = 15, 15
_POINTS = 12
_MAX_ROUND_TRIP = 1.5  # pixels, for a point followed forwards and back
_MIN_AGREEING = 4


@dataclass(frozen=True)
class Motion:
    """Between two pictures of one field of view, at the network's size."""

    before: Image
    after: Image
    field: FieldOfView

    def carry(self, tip: Point, body: Floats) -> Point | None:
        """The tip, moved as the nearest of `body` (n, 2) did: the tissue round it moves otherwise.

        Points are frame pixels. None where the motion cannot be followed.
        """
        scale = np.divide(size_of(self.before), self.field.size)
        nearest = body[np.argsort(((body - tip) ** 2).sum(axis=1))[:_POINTS]]
        corner = np.maximum((np.subtract(tip, self.field.box[:2]) * scale).astype(int) - _REACH, 0)
        window = np.s_[corner[1] : corner[1] + 2 * _REACH, corner[0] : corner[0] + 2 * _REACH]
        if len(nearest) < _MIN_AGREEING or not self.before[window].size:
            return None
        before, after = (
            cv2.cvtColor(p[window], cv2.COLOR_BGR2GRAY) for p in (self.before, self.after)
        )
        start = ((nearest - self.field.box[:2]) * scale - corner).astype(np.float32)
        end, found = _follow(before, after, start)
        back, found_back = _follow(after, before, end)
        good = found & found_back & (((back - start) ** 2).sum(axis=1) < _MAX_ROUND_TRIP**2)
        if np.count_nonzero(good) < _MIN_AGREEING:
            return None
        across, down = ((end - start)[good] / scale).T.tolist()
        return tip[0] + median(across), tip[1] + median(down)


def _follow(first: Image, second: Image, points: Floats) -> tuple[Floats, Floats]:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=_WINDOW, maxLevel=3
    )
    return moved, found.ravel() > 0
