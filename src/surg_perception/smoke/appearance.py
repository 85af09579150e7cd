"""What a veil does to a picture, measured without the network.

Smoke that passes a share t of the light shows t * scene + (1 - t) * glow. That lowers contrast at
every scale and lifts the darkest channel, but keeps the scene's pattern. All measures are ratios
of brightness, so exposure does not move them, and white balance does not move the contrasts.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image
from surg_perception.camera.field_of_view import thumbnail

_GRID = 22, 16
_LOG = np.log(np.arange(256, dtype=np.float32) + 4)  # the offset tames noise in shadows
_MAX_DETAIL = 0.15  # in log brightness: glints and tools' edges must not outweigh the tissue
_MIN_LIT, _MIN_CELLS = 20, 30
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Appearance(NamedTuple):
    detail: float  # log of the median fine contrast
    relief: float  # log of the median coarse contrast, which blur leaves alone
    darkness: float  # the 20th percentile of the darkest channel, over the mean brightness
    pattern: Floats  # of unit length; the dot product of two is near 1 for the same view


def measure(picture: Image) -> Appearance:
    """Of a BGR picture of the field of view."""
    small = thumbnail(picture)
    log = cv2.LUT(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), _LOG)
    _, fine = cv2.threshold(
        cv2.absdiff(log, cv2.blur(log, (5, 5))), _MAX_DETAIL, 0, cv2.THRESH_TRUNC
    )
    blue, green, red = cv2.split(_cells(small))
    brightest, darkest = cv2.max(cv2.max(blue, green), red), cv2.min(cv2.min(blue, green), red)
    lit = cv2.erode(brightest, _NEIGHBOURS) > _MIN_LIT  # leaves out the black border's edge too
    if np.count_nonzero(lit) < _MIN_CELLS:
        lit[:] = True
    coarse = _cells(log)
    relief = (coarse - cv2.blur(coarse, (3, 3))) * lit
    strength = _quantile(np.abs(relief[lit]), 0.5) + 1e-3
    pattern = np.tanh(relief.ravel() / (2 * strength))
    return Appearance(
        detail=math.log(_quantile(_cells(fine)[lit], 0.5) + 2e-3),
        relief=math.log(strength),
        darkness=_quantile(darkest[lit], 0.2) / (cv2.mean(brightest[lit])[0] + 1),
        pattern=pattern / (math.sqrt(pattern @ pattern) + 1e-6),
    )


def _cells(picture: Image) -> Image:
    """The mean of each 8x8 block. Halving is several times faster than INTER_AREA."""
    for factor in (4, 2, 1):
        picture = cv2.resize(picture, (_GRID[0] * factor, _GRID[1] * factor))
    return picture


def _quantile(values: Floats, share: float) -> float:
    """Several times faster than np.quantile on a few hundred values."""
    return float(np.sort(values)[int(share * len(values))])
