"""The fine match: the instrument's head, to a fraction of a pixel, near where the chain ends."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from surg_perception.arrays import Floats, Mask, size_of
from surg_perception.camera.calibration import unit
from surg_perception.instruments.shaft import NoPoseError
from surg_perception.instruments.stereo.chain import Chain
from surg_perception.instruments.stereo.correlation import (
    DISPARITY_ERROR_PX,
    MAX_DEPTH_SLOPE,
    MIN_LEAD,
    RIM,
    correlation,
)
from surg_perception.instruments.stereo.pair import RectifiedPair, sample_brightness

_HEAD_AREA = 0.7  # in square widths of the instrument
_ROW_SLACK, _ROW_ERROR_PX = 4, 0.7  # for a calibration that is a little off
_MIN_HEAD_SCORE = 0.35  # lower than a segment's: steel glints, and the chain has found the place
_ITERATIONS = 3
_CORRELATED_PIXELS = 25  # so many neighbours count as one measurement
_SCORE_NOISE = 0.08  # a rival peak that is this much lower is e times less likely
_SHADOW_STEEPNESS = 1.5  # a shadow's outline changes log brightness by less than this per width
_SHADOW_SHARPNESS = 5.5  # and by less than this many times its own contrast


class Head(NamedTuple):
    """In the fine view's pixels."""

    centre: Floats
    disparity: float
    error: float
    step: float  # the tip's disparity minus the centre's
    step_error: float


def match_head(pair: RectifiedPair, chain: Chain, zoom: float) -> Head:
    half = math.ceil(2 * pair.width)
    grid, own = pair.left_window(half)
    head = _nearest_to_centre(own, _HEAD_AREA * pair.width**2)
    x, y, width, height = cv2.boundingRect(head)
    surround = round(pair.width / 5)
    left, top = max(x - surround, 0), max(y - surround, 0)
    crop = np.s_[top : y + height + surround, left : x + width + surround]
    picture, head = sample_brightness(pair.image, grid[crop]), head[crop]
    _refuse_shadow(picture, cv2.dilate(head, RIM, iterations=surround).view(bool), pair.width)
    rows, columns = np.nonzero(head)
    patch = _smoothed(picture)[rows, columns]
    pixels = np.column_stack([columns + left, rows + top]) - half
    centre = pixels.mean(axis=0)

    # From a wide baseline the right camera sees a slanted head sheared. The chain gives a start.
    first = int(np.isfinite(chain.errors).argmax())
    slope_scale = chain.disparities[first] * zoom / pair.focal  # per pixel, at a depth slope of 1
    backwards, slope = chain.slope(slope_scale)
    offset = centre - chain.centres[first] * zoom
    disparity = chain.disparities[first] * zoom + slope * offset @ backwards
    along = (pixels - centre) @ (unit(centre) if centre @ backwards > pair.width / 3 else backwards)
    targets = pixels - np.outer(disparity + slope * along, (1, 0))
    slack = math.ceil(0.7 * (zoom + max(pair.width, np.linalg.norm(offset)) * slope_scale))
    margin = np.array([slack, _ROW_SLACK]) + 2
    corner = np.floor(targets.min(axis=0) - margin).astype(int)
    size = np.ceil(targets.max(axis=0) + margin).astype(int) - corner + 1
    grid = pair.right_grid(tuple(corner.tolist()), tuple(size.tolist()))
    found = grid[size[1] // 2, size[0] // 2]
    if (found < 0).any() or (found >= size_of(pair.frame.image)).any():
        raise NoPoseError("the tip is out of the right camera's view")
    strip = _smoothed(sample_brightness(pair.frame.image, grid))

    # Within that slack the tissue behind a thin head may match too, so the chain has a say.
    chain_error = math.hypot(2 * zoom * chain.errors[first], np.linalg.norm(offset) * slope_scale)
    prior_errors = np.array([chain_error, _ROW_ERROR_PX, MAX_DEPTH_SLOPE * slope_scale])
    (shift, _, shear), errors = _align(patch, strip, targets - corner, along, slack, prior_errors)
    if disparity - shift <= 1:
        raise NoPoseError("the tip is too far away for stereo")
    to_tip = -float(np.linalg.norm(centre)) if centre @ backwards > 0 else 0.0
    unconfirmed = shift / 2 if first else 0.0  # the chain did not find the head
    return Head(
        centre,
        disparity - shift,
        math.hypot(errors[0], DISPARITY_ERROR_PX, unconfirmed),
        (slope - shear) * to_tip,
        abs(errors[2] * to_tip),
    )


def _align(
    patch: Floats, strip: Floats, targets: Floats, along: Floats, slack: int, prior_errors: Floats
) -> tuple[Floats, Floats]:
    """Where the pixels `patch` lie in `strip`, relative to `targets`, and the errors of that.

    The three unknowns are a shift of columns, one of rows, and a shift of columns per pixel
    `along` the head. A search by correlation starts a Lucas-Kanade fit, whose robust weights
    ignore glints and whatever shows between the jaws.
    """
    columns, rows = np.rint(targets).astype(int).T
    windows = sliding_window_view(strip, 2 * slack + 1, axis=1)
    shifts = 0, -_ROW_SLACK // 2, _ROW_SLACK // 2
    scores = np.array([correlation(patch, windows[rows + s, columns - slack]) for s in shifts])
    scores[1:] -= MIN_LEAD  # a slanted instrument trades rows for columns
    best_score = scores.max()
    scores -= _SCORE_NOISE / 2 * (np.arange(-slack, slack + 1) / prior_errors[0]) ** 2
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    if best_score < _MIN_HEAD_SCORE:
        raise NoPoseError("the tip was not found in the right picture")

    layers = cv2.merge([strip, *_gradients(strip)])
    wanted = (patch - patch.mean()) / (patch.std() + 1e-6)
    estimate = np.array([column - slack, shifts[row], 0.0])
    prior = np.diag(np.maximum(prior_errors, (slack, 0, 0)) ** -2)
    for _ in range(_ITERATIONS):
        moved = targets + estimate[:2]
        moved[:, 0] += estimate[2] * along
        sampled = cv2.remap(layers, moved[None].astype(np.float32), None, cv2.INTER_LINEAR)[0]
        sampled = sampled.T.copy()  # NumPy sums rows much faster than columns
        sampled -= sampled.mean(axis=1, keepdims=True)
        values, per_row, per_column = sampled / (sampled[0].std() + 1e-6)
        residuals = wanted - values
        noise = 1.48 * np.sort(np.abs(residuals))[len(residuals) // 2] + 0.02
        weights = 1 / (noise**2 + (residuals / 2) ** 2) / _CORRELATED_PIXELS
        jacobian = np.column_stack([per_column, per_row, per_column * along])
        covariance = np.linalg.inv((jacobian.T * weights) @ jacobian + prior)
        estimate += covariance @ (jacobian.T @ (weights * residuals) - prior @ estimate)
    if abs(estimate[0]) > slack + 1:
        raise NoPoseError("the tip was not found in the right picture")
    covariance[0, 0] += _variance_of_peaks(scores.max(axis=0))
    return estimate, np.sqrt(covariance.diagonal())


def _variance_of_peaks(scores: Floats) -> float:
    """The variance of the shift that rival peaks cause, which the fit's own error leaves out."""
    peaks = np.flatnonzero(scores == maximum_filter1d(scores, 5))
    odds = np.exp((scores[peaks] - scores.max()) / _SCORE_NOISE)
    return float(np.average((peaks - scores.argmax()) ** 2, weights=odds))


def _smoothed(picture: Floats) -> Floats:
    return cv2.GaussianBlur(picture, (0, 0), 0.8)


def _gradients(picture: Floats) -> list[Floats]:
    """Per row, and per column."""
    return [cv2.Sobel(picture, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)]


def _nearest_to_centre(own: Mask, area: float) -> Mask:
    rows, columns = np.nonzero(own.view(bool))
    if len(rows) < area / 4:
        raise NoPoseError("too little of the instrument's head is in view")
    centre, count = len(own) // 2, min(math.ceil(area), len(rows))
    nearest = ((rows - centre) ** 2 + (columns - centre) ** 2).argpartition(count - 1)[:count]
    head = np.zeros_like(own)
    head[rows[nearest], columns[nearest]] = 1
    return cv2.dilate(head, RIM)


def _refuse_shadow(picture: Floats, near: Mask, width: float) -> None:
    """A shadow that the network takes for an instrument matches well, on the surface beneath.

    Its outline is both faint and soft. Smoke makes an instrument's faint, and defocus soft.
    """
    slopes = np.hypot(*_gradients(cv2.GaussianBlur(picture, (0, 0), 1)))[near]
    steepness = width * np.sort(slopes)[int(0.95 * len(slopes))]
    values = np.sort(picture[near])
    contrast = values[int(0.97 * len(values))] - values[int(0.03 * len(values))]
    if steepness <= min(_SHADOW_STEEPNESS, _SHADOW_SHARPNESS * contrast):
        raise NoPoseError("its outline is as faint and soft as a shadow's")
