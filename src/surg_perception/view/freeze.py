"""Notices a camera or capture card that repeats its last picture.

A repeated picture is seldom exact: a codec, an analogue link or a burnt-in clock may come after the
fault. A scene at rest looks much the same. So a picture in which nothing has moved for a second is
frozen only if one of these holds too:

- It has not changed at all, apart from a small patch such as a clock.
- It shows smoke, which always drifts.
- It is from inside a body, and lacks the noise and shimmer of a live sensor.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask, Point
from surg_perception.camera.field_of_view import FieldOfView, thumbnail

FROZEN_AFTER_S = 1.0
_REST_S = 0.07  # after motion, frames are not looked at for this long
_SIZE = 128, 96  # of the grey picture that is compared; shrinking averages the noise away
_CELLS = 32, 24  # changes are counted in cells of that picture
_MOTION_LEVELS = 6  # of grey; noise and a codec's key frames stay under this
_SHIMMER_LEVELS = 2  # a grey level of noise stays under this
_MIN_SENSOR_NOISE = 1.4  # standard deviation, in grey levels of the frame's own pixels
_MAX_CLOCK_SHARE = 0.04  # of the cells
_TIP_REACH = 2  # cells
_MIN_TIP_STEP = 0.005  # of the field's width
_MIN_LIVE_SHARE = 0.3  # of recent frames; key frames are rarer


class FreezeDetector:
    def __init__(self) -> None:
        self._time = math.inf
        self._moved_at = self._changed_at = math.inf
        self._live_share = 0.0
        self._tips_at_last_move: Sequence[Point] = ()
        self._at_last_move = self._shrunk = self._pixels = np.zeros(_SIZE[::-1], np.uint8)

    def update(
        self,
        image: Image,
        picture: Image,
        field: FieldOfView,
        tips: Sequence[Point],
        time: float,
        *,
        in_body: bool,
        in_smoke: bool,
    ) -> bool:
        """Whether the camera is frozen. `picture` is the field of view of `image`, shrunk."""
        if 0 <= time - self._moved_at < _REST_S:
            return False
        shrunk = cv2.resize(cv2.cvtColor(thumbnail(picture), cv2.COLOR_BGR2GRAY), _SIZE)
        pixels = self._pixels
        # A tip that moves changes as few cells as a clock does. Smoke would change many.
        moved_tips = [] if in_smoke else _moved(tips, self._tips_at_last_move, field)
        difference = cv2.absdiff(shrunk, self._at_last_move)
        if time < self._time or _has_moved(difference, moved_tips, field):
            self._tips_at_last_move = tips
            self._at_last_move, self._live_share = shrunk, 0.0
            self._moved_at = self._changed_at = time
        else:
            step = cv2.absdiff(shrunk, self._shrunk)
            if _changes_faintly(step, 0):
                self._changed_at = time
            pixels = cv2.resize(field.crop(image), _SIZE, interpolation=cv2.INTER_NEAREST)[..., 1]
            is_live = (
                _changes_faintly(step, _SHIMMER_LEVELS)
                or _noise(pixels, self._pixels) >= _MIN_SENSOR_NOISE
            )
            weight = -math.expm1(2 * (self._time - time) / FROZEN_AFTER_S)
            self._live_share += weight * (is_live - self._live_share)
        self._time, self._shrunk, self._pixels = time, shrunk, pixels
        return time - self._moved_at >= FROZEN_AFTER_S and (
            time - self._changed_at >= FROZEN_AFTER_S
            or in_smoke
            or (in_body and self._live_share < _MIN_LIVE_SHARE)
        )


def _cells_over(difference: Mask, levels: int) -> Mask:
    over = cv2.threshold(difference, levels, 255, cv2.THRESH_BINARY)[1]
    return cv2.resize(over, _CELLS, interpolation=cv2.INTER_AREA)


def _moved(tips: Sequence[Point], before: Sequence[Point], field: FieldOfView) -> list[Point]:
    step = _MIN_TIP_STEP * field.size[0]
    return [tip for tip in tips if all(math.dist(tip, other) > step for other in before)]


def _has_moved(difference: Mask, tips: Sequence[Point], field: FieldOfView) -> bool:
    cells = _cells_over(difference, _MOTION_LEVELS)
    if cv2.countNonZero(cells) > _MAX_CLOCK_SHARE * cells.size:
        return True
    near_tips = np.zeros_like(cells)
    for tip in tips:
        cell = np.subtract(tip, field.box[:2]) * _CELLS // field.size
        cv2.circle(near_tips, cell.astype(int).tolist(), _TIP_REACH, 255, -1)
    return bool((cells & near_tips).any())


def _changes_faintly(difference: Mask, levels: int) -> bool:
    """Whether anything changes by more than `levels`, away from stark changes such as digits."""
    stark = cv2.dilate(_cells_over(difference, _MOTION_LEVELS), np.ones((3, 3), np.uint8))
    return bool(_cells_over(difference, levels)[stark == 0].any())


def _noise(pixels: Mask, before: Mask) -> float:
    """The standard deviation of one frame's noise, leaving out black borders and digits."""
    difference = np.abs(pixels.astype(float) - before)[pixels > 30]
    difference = difference[difference < 4 * _MOTION_LEVELS]
    return math.sqrt(difference @ difference / max(2 * len(difference), 1))
