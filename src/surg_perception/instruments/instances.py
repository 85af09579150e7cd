"""Instruments in one frame: mask, tip, shaft direction and type.

A cell is one position on the grid of the `tips` and `embedding` heads.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from surg_perception.arrays import Floats, Mask, Point, Size, size_of
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.cells import on_other_grid, positions, span
from surg_perception.instruments.grouping import MAX_INSTRUMENTS, group_cells
from surg_perception.instruments.instrument import STUB_LENGTH, UNKNOWN_TYPE, Instrument, Outline
from surg_perception.instruments.splitting import join_by_tracks, split_by_shape, split_by_tracks
from surg_perception.instruments.tips import centred_on_jaws, find_tip, shaft_direction
from surg_perception.model.bundle import Description, Thresholds
from surg_perception.model.decoding import empty_mask, grow_labels, upscale_labels
from surg_perception.model.outputs import Outputs

_TIP_MARGIN = 6  # cells searched round a mask: the tip may lie between jaws, or on a wire
_WITHOUT_JAWS = ("hook", "irrigator")
_TYPE_SIGMA = 7  # cells: the type is read near the tip, since shafts look alike
_MIN_TYPE_WEIGHT = 0.02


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
        allowed = (search_areas == region.label).view(np.uint8)
        peak, tip_score, why_no_tip = find_tip(heatmap, allowed, on_grid, model.thresholds.tip)
        has_tip = not why_no_tip
        kind = _type(outputs.types, group.cells, peak, grid, model)
        if has_tip and kind not in _WITHOUT_JAWS:
            peak = centred_on_jaws(peak, group.cells, grid)
        front = field.point_to_frame(peak, grid) if has_tip else _innermost(points, field)
        direction = shaft_direction(offsets, (front[0] - centre[0], front[1] - centre[1]))
        instruments.append(
            Instrument(
                label=region.label,
                type=kind,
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
            if _is_sure(score, own, grid, thresholds.instrument_score):
                groups.append(_Group(own, score))
    # Clutter can split into many pieces, and the tracker has a slot for each instrument.
    return sorted(groups, key=lambda group: -len(group.cells))[:MAX_INSTRUMENTS]


def _is_sure(score: float, cells: Floats, grid: Size, min_score: float) -> bool:
    """A short patch is as likely a clip or a glint, so it is allowed half the doubt."""
    if score >= (1 + min_score) / 2:
        return True
    return score >= min_score and span(positions(cells, grid)) >= STUB_LENGTH * grid[0]


def _innermost(points: Floats, field: FieldOfView) -> Point:
    """The point nearest the middle: instruments come in from the edge, so it is their front."""
    x0, y0, x1, y1 = field.box
    xs, ys = points
    nearest = np.hypot((xs - (x0 + x1) / 2) / (x1 - x0), (ys - (y0 + y1) / 2) / (y1 - y0)).argmin()
    return float(xs[nearest]), float(ys[nearest])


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
