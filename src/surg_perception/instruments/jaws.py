"""The point between open jaws, read off an instrument's outline."""

from collections.abc import Sequence
from itertools import pairwise

import cv2

from surg_perception.arrays import Floats, Point

# Shares of the picture's width.
_MIN_DEPTH = 0.02
_ON_JAW = 0.035
_MIN_LENGTH_RATIO = 0.3  # of the two jaws; perspective and tissue shorten one
_MIN_OPENING_COSINE = -0.3  # a wider notch is the inside of a bent wrist
_MIN_FORWARD_COSINE = 0.5


def between_jaws(outline: Floats, end: Point, rear: Point, width: int) -> Point | None:
    """The middle of the mouth of a notch that opens away from `rear`, if `end` is a jaw of it.

    `outline` is a contour of OpenCV's, in a picture of this `width`.
    """
    hull = sorted(map(int, cv2.convexHull(outline, returnPoints=False).ravel().tolist()))
    # Points are x + iy: on a few dozen, plain Python is faster than NumPy. Twice, to wrap round.
    points = 2 * [complex(x, y) for x, y in outline.reshape(-1, 2).tolist()]
    tip, back = complex(*end), complex(*rear)
    for first, last in pairwise([*hull, hull[0] + len(outline)]):
        one, other = points[first], points[last]
        to_jaw = min(abs(one - tip), abs(other - tip))
        if last - first < 2 or to_jaw > _ON_JAW * width:
            continue
        hinge, middle = _deepest(points[first:last], one, other), (one + other) / 2
        shorter, longer = sorted((abs(one - hinge), abs(other - hinge)))
        if (
            to_jaw < abs(middle - tip)
            and abs(middle - hinge) >= _MIN_DEPTH * width
            and shorter >= _MIN_LENGTH_RATIO * longer
            and _cosine(one - hinge, other - hinge) > _MIN_OPENING_COSINE
            and _cosine(middle - hinge, hinge - back) > _MIN_FORWARD_COSINE
        ):
            return middle.real, middle.imag
    return None


def _deepest(notch: Sequence[complex], one: complex, other: complex) -> complex:
    return max(notch, key=lambda point: abs(point - one) + abs(point - other))


def _cosine(first: complex, second: complex) -> float:
    return (first * second.conjugate()).real / (abs(first) * abs(second) + 1e-9)
