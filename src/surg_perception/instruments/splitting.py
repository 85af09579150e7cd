"""Corrects the network's grouping of cells, by an instrument's shape and by the last frame."""

import math
from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from surg_perception.arrays import Floats, Size, size_of
from surg_perception.instruments.cells import as_mask, count_inside, on_rim, positions

_MIN_ENTRY_DISTANCE = 0.2  # of the grid's width, between the entries of two instruments
_MIN_GAP = 7  # cells; open jaws and wrists leave smaller ones
_MAX_BEND = 0.3  # sideways distance from the axis, over the distance along it
_TIP_LOGIT = -1.5  # a piece with a peak above this has a tip of its own
_MAX_SAMPLES = 60
_MIN_INSIDE_SHARE = 0.7  # of a group's cells
_MIN_COVERED_SHARE = 0.5  # of a track's last cells


def _have_two_entries(first: Floats, second: Floats, grid: Size) -> bool:
    """Whether they come into view at two places, which one shaft cannot."""
    entries = []
    for cells in (first, second):
        if not len(entry := on_rim(cells, grid)):
            return False
        entries.append(positions(entry, grid).mean(axis=1))
    return math.dist(*entries) > _MIN_ENTRY_DISTANCE * grid[0]


def _belongs(piece: Floats, main: Floats, heatmap: Floats) -> bool:
    """Whether both are one instrument: close, or in line and with one tip between them."""
    grid = size_of(heatmap)
    if _have_two_entries(piece, main, grid):
        return False
    piece_points, main_points = (
        positions(c[:: len(c) // _MAX_SAMPLES + 1], grid).T for c in (piece, main)
    )
    if cdist(piece_points, main_points).min() < _MIN_GAP:
        return True
    if min(heatmap.take(piece).max(), heatmap.take(main).max()) > _TIP_LOGIT:
        return False
    offsets = main_points - main_points.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    across, along = np.abs((piece_points.mean(axis=0) - main_points.mean(axis=0)) @ axes)
    return bool(across < _MAX_BEND * along)


def split_by_shape(cells: Floats, heatmap: Floats) -> list[Floats]:
    """Separates instruments that lie apart, but look so alike that they share an embedding."""
    count, labels = cv2.connectedComponents(as_mask(cells, size_of(heatmap)))
    if count <= 2:
        return [cells]
    owners = labels.take(cells)
    pieces = sorted((cells[owners == label] for label in range(1, count)), key=len, reverse=True)
    groups: list[Floats] = []
    for piece in pieces:
        for index, group in enumerate(groups):
            if _belongs(piece, group, heatmap):
                groups[index] = np.concatenate([group, piece])
                break
        else:
            groups.append(piece)
    return groups


def join_by_tracks(groups: list[Floats], tracked: Sequence[Floats], grid: Size) -> list[Floats]:
    """Groups that lie within one instrument of the last frame are its parts, such as its jaws."""
    for last_cells in tracked if len(groups) > 1 else ():
        mask = as_mask(last_cells, grid)
        inside = [count_inside(g, mask) >= _MIN_INSIDE_SHARE * len(g) for g in groups]
        parts = sorted(compress(groups, inside), key=len, reverse=True)
        if len(parts) > 1 and all(_are_joined(part, parts[0], grid) for part in parts[1:]):
            others = [group for group, is_part in zip(groups, inside, strict=True) if not is_part]
            groups = [*others, np.concatenate(parts)]
    return groups


def _are_joined(part: Floats, main: Floats, grid: Size) -> bool:
    """Whether they touch and share an entry, so that a track of two merged tools comes apart."""
    grown = cv2.dilate(as_mask(main, grid), np.ones((3, 3), np.uint8))
    return bool(grown.take(part).any()) and not _have_two_entries(part, main, grid)


def split_by_tracks(cells: Floats, tracked: Sequence[Floats], grid: Size) -> list[Floats]:
    """Where it covers several instruments of the last frame, each cell goes to the nearest."""
    if len(tracked) < 2:
        return [cells]
    mask = as_mask(cells, grid)
    covered: list[Floats] = []
    for last_cells in tracked:
        if count_inside(last_cells, mask) >= _MIN_COVERED_SHARE * len(last_cells) and all(
            _have_two_entries(last_cells, other, grid) for other in covered
        ):
            covered.append(last_cells)
    if len(covered) < 2:
        return [cells]
    distances = [
        cv2.distanceTransform(1 - as_mask(last_cells, grid), cv2.DIST_L2, 3).take(cells)
        for last_cells in covered
    ]
    nearest = np.argmin(distances, axis=0)
    return [cells[nearest == index] for index in range(len(covered))]
