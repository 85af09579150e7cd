"""Instruments in one frame: mask, tip, shaft direction and type.

A cell is one position on the grid of the `tips` and `embedding` heads.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from surg_perception.arrays import Floats, Mask, Point, Size, size_of
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.grouping import MAX_INSTRUMENTS, group_cells
from surg_perception.instruments.instrument import STUB_LENGTH, UNKNOWN_TYPE, Instrument, Outline
from surg_perception.instruments.shape import Shape, shape_of
from surg_perception.instruments.splitting import join_by_tracks, split_by_shape, split_by_tracks
from surg_perception.instruments.tips import centred_on_jaws, find_tip, shaft_direction
from surg_perception.model.bundle import Description, Thresholds
from surg_perception.model.decoding import empty_mask, grow_labels, upscale_labels
from surg_perception.model.outputs import Outputs

_TIP_MARGIN = 6  # cells searched round a mask: the tip may lie between jaws, or on a wire
_WITHOUT_JAWS = ("hook", "irrigator")
_TYPE_SIGMA = 7  # cells: the type is read near the tip, since shafts look alike


class _Group(NamedTuple):
    cells: Floats  # indices into the flattened grid
    shape: Shape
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
    cell_size = field.size[0] / grid[0], field.size[1] / grid[1]
    instruments = []
    for region in regions:
        cells, shape, score = groups[region.label - 1]
        allowed = (search_areas == region.label).view(np.uint8)
        peak, tip_score, why_no_tip = find_tip(heatmap, allowed, shape, model.thresholds.tip)
        kind, front = _type(outputs.types, shape, peak, model), peak
        if why_no_tip:
            front = _innermost(cells, grid)
        elif kind not in _WITHOUT_JAWS:
            front = centred_on_jaws(peak, shape)
        direction = shaft_direction(shape, front, cell_size)
        outline = _outline(shape, front, direction, region.area, field)
        instruments.append(
            Instrument(
                label=region.label,
                type=kind,
                score=score,
                box=region.box,
                tip=None if why_no_tip else outline.front,
                direction=None if why_no_tip else direction,
                outline=outline,
                tip_score=tip_score,
                why_no_tip=why_no_tip,
                cells=cells,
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
    pieces = [piece for cluster in clusters for piece in split_by_shape(cluster, heatmap)]
    pieces = join_by_tracks(pieces, tracked, grid)
    for own in (part for piece in pieces for part in split_by_tracks(piece, tracked, grid)):
        if len(own) >= min_cells:
            score = float(expit(logits.take(own)).sum()) / len(own)
            group = _Group(own, shape_of(own, grid), score)
            if _is_sure(group, grid, thresholds.instrument_score):
                groups.append(group)
    # Clutter can split into many pieces, and the tracker has a slot for each instrument.
    return sorted(groups, key=lambda group: -len(group.cells))[:MAX_INSTRUMENTS]


def _is_sure(group: _Group, grid: Size, min_score: float) -> bool:
    """A short patch is as likely a clip or a glint, so it is allowed half the doubt."""
    is_short = group.shape.span < STUB_LENGTH * grid[0]
    return group.score >= ((1 + min_score) / 2 if is_short else min_score)


def _innermost(cells: Floats, grid: Size) -> Point:
    """The cell nearest the middle: instruments come in from the edge, so it is their front."""
    row, column = divmod(int(cells[_from_middle(grid).take(cells).argmin()]), grid[0])
    return column, row


@cache
def _from_middle(grid: Size) -> Floats:
    columns, rows = ((np.arange(side) + 0.5) / side - 0.5 for side in grid)
    return np.hypot(columns, rows[:, None])


def _outline(
    shape: Shape, front: Point, direction: Point, area: int, field: FieldOfView
) -> Outline:
    grid = size_of(shape.mask)
    (column, row), (x, y) = shape.centre, field.point_to_frame(shape.centre, grid)
    across, down = direction[0] * field.size[0] / grid[0], direction[1] * field.size[1] / grid[1]
    along = [(right - column) * across + (below - row) * down for right, below in shape.corners]
    back = min(along)
    length = max(max(along) - back, math.sqrt(area))
    rear = x + back * direction[0], y + back * direction[1]
    return Outline(rear, field.point_to_frame(front, grid), area / length)


def _type(logits: Floats, shape: Shape, peak: Point, model: Description) -> str:
    """A vote of the cells, weighted by a Gaussian round the peak. `logits` may be coarser."""
    width, height = size_of(shape.mask)
    x, y = width - round(peak[0]), height - round(peak[1])
    weights = _gaussian((width, height))[y : y + height, x : x + width] * shape.mask
    weights = cv2.resize(weights, size_of(logits[0]), interpolation=cv2.INTER_AREA).ravel()
    odds = np.exp(logits.reshape(len(logits), -1), dtype=float)
    votes: list[float] = (odds @ (weights / odds.sum(axis=0))).tolist()
    if max(votes) < model.thresholds.type * sum(votes):
        return UNKNOWN_TYPE
    return model.instrument_types[votes.index(max(votes))]


@cache
def _gaussian(grid: Size) -> Floats:
    """Twice the grid's size, so that a slice of it has its peak in any cell."""
    across, down = (np.exp(-((np.arange(-side, side) / _TYPE_SIGMA) ** 2) / 2) for side in grid)
    weights: Floats = np.maximum(np.outer(down, across), 1e-12)  # denormals are slow
    return weights.astype(np.float32)
