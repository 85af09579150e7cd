"""The point between open jaws, read off an instrument's outline."""

import math
from itertools import pairwise

import cv2
import numpy as np

from surg_perception.arrays import Floats, Mask

# Shares of the picture's width.
_MIN_DEPTH = 0.02
_ON_JAW = 0.035
_MIN_LENGTH_RATIO = 0.3  # of the two jaws; perspective and tissue shorten one
_MIN_OPENING_COSINE = -0.3  # a wider notch is the inside of a bent wrist
_MIN_FORWARD_COSINE = 0.5


def between_jaws(mask: Mask, end: Floats, rear: Floats) -> Floats | None:
    """The middle of the mouth of a notch that opens away from `rear`, if `end` is a jaw of it."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    outline = max(contours, key=len).reshape(-1, 2)
    corners = np.sort(cv2.convexHull(outline, returnPoints=False).ravel()).astype(int)
    width = mask.shape[1]
    to_end = np.linalg.norm(outline[corners] - end, axis=1).tolist()
    starts = corners.tolist()
    for index, (first, last) in enumerate(pairwise([*starts, starts[0] + len(outline)])):
        to_jaw = min(to_end[index], to_end[(index + 1) % len(starts)])
        if last - first < 2 or to_jaw > _ON_JAW * width:
            continue
        jaws = outline[first], outline[last % len(outline)]
        notch = outline.take(np.arange(first, last), axis=0, mode="wrap")
        hinge = notch[np.linalg.norm(notch[:, None] - jaws, axis=2).sum(axis=1).argmax()]
        middle: Floats = (jaws[0] + jaws[1]) / 2
        shorter, longer = sorted(math.dist(jaw, hinge) for jaw in jaws)
        if (
            to_jaw < math.dist(middle, end)
            and math.dist(middle, hinge) >= _MIN_DEPTH * width
            and shorter >= _MIN_LENGTH_RATIO * longer
            and _cosine(jaws[0] - hinge, jaws[1] - hinge) > _MIN_OPENING_COSINE
            and _cosine(middle - hinge, hinge - rear) > _MIN_FORWARD_COSINE
        ):
            return middle
    return None


def _cosine(first: Floats, second: Floats) -> float:
    return float(first @ second) / (math.hypot(*first) * math.hypot(*second) + 1e-9)
