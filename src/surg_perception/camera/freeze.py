"""Notices a capture card that repeats its last picture."""

import numpy as np

from surg_perception.arrays import Image

FROZEN_AFTER_S = 1.0  # a live sensor's noise changes some pixel long before this


class FreezeDetector:
    def __init__(self) -> None:
        self._picture: Image | None = None
        self._since = 0.0

    def is_frozen(self, picture: Image, stamp: float) -> bool:
        if (
            self._picture is None
            or stamp < self._since
            or not np.array_equal(picture, self._picture)
        ):
            self._picture, self._since = picture, stamp
        return stamp - self._since >= FROZEN_AFTER_S
