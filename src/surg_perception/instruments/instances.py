"""Instruments in one frame: mask, tip, shaft direction and type.

A cell is one position on the grid of the `tips` and `embedding` heads.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from surg_perception.arrays import Floats, Mask, Point, Size, size_of
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.cells import on_other_grid, positions
from surg_perception.instruments.grouping import MAX_INSTRUMENTS, group_cells
from surg_perception.instruments.instrument import UNKNOWN_TYPE, Instrument, Outline
from surg_perception.instruments.splitting import join_by_tracks, split_by_shape, split_by_tracks
from surg_perception.model.bundle import Description, Thresholds
from surg_perception.model.decoding import empty_mask, grow_labels, upscale_labels
from surg_perception.model.outputs import Outputs

_TIP_MARGIN = 4  # cells searched round a mask: between open jaws, the tip lies off it
_PEAK_RADIUS = 6  # cells averaged round a peak
_MIN_JAW_SCORE = 0.4  # of the first peak's, for a second jaw
_MAX_JAW_GAP = 24  # cells
_MAX_JAW_SKEW = 0.6  # of the gap: how much further one jaw may reach than the other
_TYPE_SIGMA = 7  # cells: the type is read near the tip, since shafts look alike
_MIN_TYPE_WEIGHT = 0.02
_MIN_ELONGATION = 2  # length over width, below which a mask has no axis of its own


class _Group(NamedTuple):
    cells: Floats  # indices into the flattened grid
    score: float


def find_instruments(
    outputs: Outputs, field: FieldOfView, model: Description, tracked: Sequence[Floats] = ()
) -> tuple[Mask, list[Instrument]]:
    """The label image at the frame's size, and its instruments, largest first.

    `tracked` has the cells of the last frame's instruments, which are kept apart.
    """
    groups = _confident_groups(outputs, model.thresholds, tracked)
    if not groups:
        return empty_mask(field), []
    heatmap = outputs.tips[0]
    grid = size_of(heatmap)
    labels = np.zeros(heatmap.shape, np.uint8)
    for label, group in enumerate(groups, 1):
        labels.ravel()[group.cells] = label
    labels = grow_labels(labels)
    mask, regions = upscale_labels(outputs.instrument_logits, labels, field)
    search_areas = grow_labels(labels, _TIP_MARGIN - 1)
    instruments = []
    for region in regions:
        group = groups[region.label - 1]
        on_grid = positions(group.cells, grid)
        points = np.array(field.to_frame(on_grid[0], on_grid[1], grid))
        centre = points.sum(axis=1) / len(group.cells)
        offsets = points - centre[:, None]
        peak, tip_score = _tip(heatmap, (search_areas == region.label).view(np.uint8), on_grid)
        why_no_tip = _why_no_tip(peak, tip_score, grid, model.thresholds)
        has_tip = not why_no_tip
        front = field.point_to_frame(peak, grid) if has_tip else _innermost(points, field)
        direction = _direction(offsets, (front[0] - centre[0], front[1] - centre[1]))
        instruments.append(
            Instrument(
                label=region.label,
                type=_type(outputs.types, group.cells, peak, grid, model),
                score=group.score,
                box=region.box,
                tip=front if has_tip else None,
                direction=direction if has_tip else None,
                outline=_outline(centre, offsets, front, direction, region.area),
                tip_score=tip_score,
                why_no_tip=why_no_tip,
                cells=group.cells,
            )
        )
    return mask, instruments


def _confident_groups(
    outputs: Outputs, thresholds: Thresholds, tracked: Sequence[Floats]
) -> list[_Group]:
    """The cells of each instrument that is large and sure enough, largest first."""
    fine = outputs.instrument_logits
    pooled_rows = np.maximum(fine[::2], fine[1::2])
    logits = np.maximum(pooled_rows[:, ::2], pooled_rows[:, 1::2]).ravel()
    cells = (logits > 0).nonzero()[0]
    min_cells = thresholds.instrument_area * len(logits)
    embedding = outputs.embedding.reshape(-1, len(logits)).take(cells, axis=1)
    groups = []
    heatmap = outputs.tips[0]
    grid = size_of(heatmap)
    clusters = (cells[members] for members in group_cells(embedding, min_cells))
    shapes = [shape for cluster in clusters for shape in split_by_shape(cluster, heatmap)]
    shapes = join_by_tracks(shapes, tracked, grid)
    for own in (part for shape in shapes for part in split_by_tracks(shape, tracked, grid)):
        if len(own) >= min_cells:
            score = float(expit(logits.take(own)).sum()) / len(own)
            if score >= thresholds.instrument_score:
                groups.append(_Group(own, score))
    # Clutter can split into many pieces, and the tracker has a slot for each instrument.
    return sorted(groups, key=lambda group: -len(group.cells))[:MAX_INSTRUMENTS]


def _tip(heatmap: Floats, allowed: Mask, on_grid: Floats) -> tuple[Point, float]:
    """The tip's cell and score. Wide-open jaws have a peak each, and the tip is midway."""
    first, score = _peak(heatmap, allowed)
    others = cv2.circle(allowed.copy(), (round(first[0]), round(first[1])), _PEAK_RADIUS, 0, -1)
    if expit(cv2.minMaxLoc(heatmap, others)[1]) < _MIN_JAW_SCORE * score or not others.any():
        return first, score
    second, _ = _peak(heatmap, others)
    middle = (first[0] + second[0]) / 2, (first[1] + second[1]) / 2
    centre = on_grid.mean(axis=1)
    gap = math.dist(first, second)
    # Jaws lie side by side; a second peak along the shaft is a wrist, or where tissue covers it.
    is_beside = abs(math.dist(first, centre) - math.dist(second, centre)) < _MAX_JAW_SKEW * gap
    return (middle if is_beside and gap < _MAX_JAW_GAP else first), score


def _peak(heatmap: Floats, allowed: Mask) -> tuple[Point, float]:
    """The strongest allowed cell, refined to the centroid of the heat round it, and its score."""
    _, best, _, (x, y) = cv2.minMaxLoc(heatmap, allowed)
    x0, y0 = max(x - _PEAK_RADIUS, 0), max(y - _PEAK_RADIUS, 0)
    near = np.s_[y0 : y + _PEAK_RADIUS + 1, x0 : x + _PEAK_RADIUS + 1]
    weights = (expit(heatmap[near], dtype=float) * allowed[near]) ** 2 + 1e-12
    moments = cv2.moments(weights)
    centroid = x0 + moments["m10"] / moments["m00"], y0 + moments["m01"] / moments["m00"]
    return centroid, float(expit(best))


def _why_no_tip(peak: Point, score: float, grid: Size, thresholds: Thresholds) -> str:
    if score < thresholds.tip:
        return "the tip is not in view"
    # There, a tip cannot be told from a shaft that the edge cuts.
    if not (1 < peak[0] < grid[0] - 2 and 1 < peak[1] < grid[1] - 2):
        return "the tip is at the edge of the view"
    return ""


def _innermost(points: Floats, field: FieldOfView) -> Point:
    """The point nearest the middle: instruments come in from the edge, so it is their front."""
    x0, y0, x1, y1 = field.box
    xs, ys = points
    nearest = np.hypot((xs - (x0 + x1) / 2) / (x1 - x0), (ys - (y0 + y1) / 2) / (y1 - y0)).argmin()
    return float(xs[nearest]), float(ys[nearest])


def _direction(offsets: Floats, to_front: Point) -> Point:
    """The principal axis of `offsets` (2, n), as a unit vector towards the front."""
    (xx, xy), (_, yy) = (offsets @ offsets.T).tolist()
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    if mean + spread > _MIN_ELONGATION**2 * (mean - spread):  # the two eigenvalues
        angle = math.atan2(2 * xy, xx - yy) / 2
    else:
        angle = math.atan2(to_front[1], to_front[0])
    x, y = math.cos(angle), math.sin(angle)
    return (x, y) if x * to_front[0] + y * to_front[1] >= 0 else (-x, -y)


def _outline(centre: Floats, offsets: Floats, front: Point, direction: Point, area: int) -> Outline:
    along = np.dot(direction, offsets)
    back = float(along.min())
    length = max(float(along.max()) - back, math.sqrt(area))
    rear = float(centre[0]) + back * direction[0], float(centre[1]) + back * direction[1]
    return Outline(rear, front, area / length)


def _type(logits: Floats, cells: Floats, peak: Point, grid: Size, model: Description) -> str:
    """A vote of the cells, weighted by a Gaussian round the peak. `logits` may be coarser."""
    columns, rows = positions(cells, grid)
    from_peak = (columns - peak[0]) ** 2 + (rows - peak[1]) ** 2
    weights = np.exp((from_peak.min() - from_peak) / (2 * _TYPE_SIGMA**2))
    voting = weights > _MIN_TYPE_WEIGHT
    weights = weights[voting]
    voters = on_other_grid(cells[voting], grid, size_of(logits[0]))
    odds = np.exp(logits.reshape(len(logits), -1).take(voters, axis=1), dtype=float)
    votes = odds @ (weights / odds.sum(axis=0))
    best = int(votes.argmax())
    if votes[best] < model.thresholds.type * weights.sum():
        return UNKNOWN_TYPE
    return model.instrument_types[best]
