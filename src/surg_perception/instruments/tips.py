"""Where one instrument's tip is in one frame, and whether that can be vouched for.

Lengths are in cells of the heatmap, of which the shipped model has 88 across the view.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from surg_perception.arrays import Floats, Mask, Point, size_of
from surg_perception.instruments.jaws import between_jaws
from surg_perception.instruments.shape import Shape

_PEAK_RADIUS = 6  # averaged round a peak
_MIN_JAW_SCORE = 0.4  # of the first peak's, for a second jaw
_MAX_JAW_GAP = 24
_MAX_JAW_SKEW = 0.6  # of the gap: how much further one jaw may reach than the other
_MIN_RIVAL_SCORE = 0.7  # of the first peak's, for a second that leaves the tip in doubt
_MIN_LENGTH = 7
_MIN_ELONGATION = 2  # length over width, below which a mask has no axis of its own


class TipReading(NamedTuple):
    cell: Point
    score: float
    why_no_tip: str = ""


def find_tip(heatmap: Floats, allowed: Mask, shape: Shape, min_score: float) -> TipReading:
    """Searches the `allowed` part of the heatmap."""
    tip, score = _peak(heatmap, allowed)
    if score < min_score:
        return TipReading(tip, score, "the tip is not in view")
    others = cv2.circle(allowed.copy(), (round(tip[0]), round(tip[1])), _PEAK_RADIUS, 0, -1)
    _, second_logit, _, (x, _) = cv2.minMaxLoc(heatmap, others)  # x is -1 where none is left
    if x >= 0 and expit(second_logit) >= _MIN_JAW_SCORE * score:
        second, second_score = _peak(heatmap, others)
        if _are_jaws(tip, second, shape.centre):
            tip = (tip[0] + second[0]) / 2, (tip[1] + second[1]) / 2
        elif second_score >= _MIN_RIVAL_SCORE * score and math.dist(tip, second) > _PEAK_RADIUS:
            return TipReading(tip, score, "two places look like its tip")
    width, height = size_of(heatmap)
    # There, a tip cannot be told from a shaft that the edge cuts.
    if not (1 < tip[0] < width - 2 and 1 < tip[1] < height - 2):
        return TipReading(tip, score, "the tip is at the edge of the view")
    if shape.span < _MIN_LENGTH:
        return TipReading(tip, score, "too little of the instrument is in view")
    return TipReading(tip, score)


def centred_on_jaws(tip: Point, shape: Shape) -> Point:
    """The network often marks only the longer of two open jaws. The outline shows the other."""
    rear = 2 * shape.centre[0] - tip[0], 2 * shape.centre[1] - tip[1]
    return between_jaws(shape.outline, tip, rear, shape.mask.shape[1]) or tip


def _peak(heatmap: Floats, allowed: Mask) -> tuple[Point, float]:
    """The strongest allowed cell, refined to the centroid of the heat round it, and its score."""
    _, best, _, (x, y) = cv2.minMaxLoc(heatmap, allowed)
    x0, y0 = max(x - _PEAK_RADIUS, 0), max(y - _PEAK_RADIUS, 0)
    near = np.s_[y0 : y + _PEAK_RADIUS + 1, x0 : x + _PEAK_RADIUS + 1]
    weights = (expit(heatmap[near], dtype=float) * allowed[near]) ** 2 + 1e-12
    moments = cv2.moments(weights)
    centroid = x0 + moments["m10"] / moments["m00"], y0 + moments["m01"] / moments["m00"]
    return centroid, float(expit(best))


def _are_jaws(first: Point, second: Point, centre: Point) -> bool:
    """Wide-open jaws have a peak each, side by side. Other pairs lie along the shaft."""
    gap = math.dist(first, second)
    skew = abs(math.dist(first, centre) - math.dist(second, centre))
    is_one_end = np.dot(np.subtract(first, centre), np.subtract(second, centre)) > 0
    return bool(is_one_end and gap < _MAX_JAW_GAP and skew < _MAX_JAW_SKEW * gap)


def shaft_direction(shape: Shape, front: Point, cell_size: Point) -> Point:
    """The principal axis, as a unit vector towards `front`, for cells of this width and height."""
    across, down = cell_size
    xx, xy, yy = shape.spread
    xx, xy, yy = xx * across * across, xy * across * down, yy * down * down
    to_front = (front[0] - shape.centre[0]) * across, (front[1] - shape.centre[1]) * down
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    if mean + spread > _MIN_ELONGATION**2 * (mean - spread):  # the two eigenvalues
        angle = math.atan2(2 * xy, xx - yy) / 2
    else:
        angle = math.atan2(to_front[1], to_front[0])
    x, y = math.cos(angle), math.sin(angle)
    return (x, y) if x * to_front[0] + y * to_front[1] >= 0 else (-x, -y)
