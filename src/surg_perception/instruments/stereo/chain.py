"""The coarse match: the instrument's segments, as a chain whose depth changes gradually."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from surg_perception.arrays import Floats
from surg_perception.camera.calibration import unit
from surg_perception.instruments.shaft import NoPoseError
from surg_perception.instruments.stereo.correlation import (
    DISPARITY_ERROR_PX,
    MAX_DEPTH_SLOPE,
    MIN_LEAD,
    RIM,
    correlation,
)
from surg_perception.instruments.stereo.pair import RectifiedPair, sample_brightness

HEAD_SEGMENTS = 2
_SEGMENTS = 6
_SEGMENT_WIDTHS = 1.2  # a segment's length, in widths of the instrument
_RANGE_M = 0.02, 0.4
_WIDTH_M = 0.002, 0.025  # what the mask's width may be at the matched range
_MAX_WRIST_REACH = 3  # widths of the instrument, by which a head can leave the line of its shaft
_MIN_SCORE = 0.5  # of normalised cross-correlation


@dataclass(frozen=True, eq=False)
class Chain:
    """The instrument's segments from the tip backwards, in the coarse view's pixels."""

    centres: Floats  # (n, 2)
    disparities: Floats
    errors: Floats  # infinite for a segment that did not match

    def slope(self, prior_error: float) -> tuple[Floats, float]:
        """The direction away from the tip, and the disparity's change per pixel along it."""
        backwards = unit(self.centres[-1] + 1e-9)
        weights = self.errors**-2 + 1e-9
        along = self.centres @ backwards
        along = along - np.average(along, weights=weights)
        slope = (weights * along) @ self.disparities / (weights @ along**2 + prior_error**-2)
        return backwards, float(slope)

    def head_offset(self) -> float:
        """How far the first segment surely lies off the line of the others, as a share of range.

        It is large where the head has matched its own shadow, or clutter.
        """
        behind = np.flatnonzero(np.isfinite(self.errors[1:])) + 1
        if len(behind) < 3 or not np.isfinite(self.errors[0]):
            return 0.0
        (_, expected), covariance = np.polyfit(
            behind, self.disparities[behind], 1, w=1 / self.errors[behind], cov="unscaled"
        )
        doubt = 2 * math.sqrt(covariance[1, 1] + self.errors[0] ** 2)
        offset = max(abs(self.disparities[0] - expected) - doubt, 0)
        return float(offset / max(self.disparities[0], expected))


def match_chain(pair: RectifiedPair) -> Chain:
    length = _SEGMENT_WIDTHS * pair.width
    half = math.ceil(_SEGMENTS * length)
    grid, own = pair.left_window(half)
    rows, columns = np.nonzero(cv2.dilate(own, RIM).view(bool))
    pixels = np.column_stack([columns, rows]) - half
    rings = (np.hypot(*pixels.T) / length).astype(int)
    segments = [np.flatnonzero(rings == ring) for ring in range(_SEGMENTS)]
    segments = [segment for segment in segments if len(segment) >= pair.width**2 / 5]
    if not segments or rings[segments[0][0]] > 1:
        raise NoPoseError("too little of the instrument's head is in view")

    # Disparity over width is baseline over diameter, at any range.
    scale = pair.focal * pair.baseline
    low = int(max(scale / _RANGE_M[1], pair.width * pair.baseline / _WIDTH_M[1], 2)) - 1
    high = int(min(scale / _RANGE_M[0], pair.width * pair.baseline / _WIDTH_M[0])) + 2
    if high - low < 3:
        raise NoPoseError("it is too thin or too thick to be an instrument in stereo range")
    (x0, y0), (x1, y1) = pixels.min(axis=0).tolist(), pixels.max(axis=0).tolist()
    size = x1 - x0 + 1 + high - low, y1 - y0 + 1
    strip = sample_brightness(pair.frame.image, pair.right_grid((x0 - high, y0), size))
    windows = sliding_window_view(strip, high - low + 1, axis=1)
    patch = sample_brightness(pair.image, grid[None, rows, columns])[0]
    rows, columns = pixels[:, 1] - y0, pixels[:, 0] - x0
    scores = np.array([correlation(patch[s], windows[rows[s], columns[s]]) for s in segments])
    scores = scores[:, ::-1]  # (segments, disparity - low)

    # How far the disparity may step between segments depends on the disparity, so a first guess
    # at that sets the step. Then the best chain is found by dynamic programming, from the rear.
    rough = low + maximum_filter1d(scores, 5, axis=1).sum(axis=0).argmax()
    step = math.ceil(MAX_DEPTH_SLOPE * length * rough / pair.focal)
    totals = np.maximum(scores, 0)
    for index in reversed(range(len(segments) - 1)):
        totals[index] += maximum_filter1d(totals[index + 1], 2 * step + 1)
    path = [int(totals[0].argmax())]
    rivals = totals[0, np.abs(np.arange(scores.shape[1]) - path[0]) > step + pair.width / 2]
    if totals[0, path[0]] < _MIN_SCORE * min(len(segments), 3):
        raise NoPoseError("the tip was not found in the right picture")
    if totals[0, path[0]] - rivals.max(initial=0) < MIN_LEAD:
        raise NoPoseError("the tip matches several places in the right picture")
    for total in totals[1:]:
        start = max(path[-1] - step, 0)
        path.append(start + int(total[start : path[-1] + step + 1].argmax()))
    peaks = np.array([_peak(score, index) for score, index in zip(scores, path, strict=True)])
    if not np.isfinite(peaks[:HEAD_SEGMENTS, 1]).any():
        raise NoPoseError("the tip was not found in the right picture")
    centres = np.array([pixels[segment].mean(axis=0) for segment in segments])
    chain = Chain(centres, low + peaks[:, 0], peaks[:, 1])
    if chain.head_offset() * pair.focal / pair.width > _MAX_WRIST_REACH:
        raise NoPoseError("the tip's match lies too far from its shaft's")
    return chain


def _peak(scores: Floats, index: int) -> tuple[float, float]:
    """A peak's position to a fraction, and its error: infinite if it is no good peak.

    A plain shaft that lies along the baseline gives a flat peak, and so a large error.
    """
    if not 0 < index < len(scores) - 1 or scores[index] < _MIN_SCORE:
        return index, math.inf
    before, peak, after = scores[index - 1 : index + 2].tolist()
    curvature = max(2 * peak - before - after, 1e-6)
    shift = min(max((after - before) / (2 * curvature), -1), 1)
    error = math.hypot(DISPARITY_ERROR_PX, 0.3 * math.sqrt(max(1 - peak, 0) / curvature))
    return index + shift, error
