"""Sets of cells on the grid of the `tips` and `embedding` heads, as indices into the flat grid."""

from functools import cache

import numpy as np

from surg_perception.arrays import Floats, Mask, Size

_RIM_RADIUS = 0.93  # of the ellipse that touches the field's sides; a round view ends near it


def positions(cells: Floats, grid: Size) -> Floats:
    """(2, n): their columns and rows."""
    return _all_positions(grid).take(cells, axis=1)


def as_mask(cells: Floats, grid: Size) -> Mask:
    mask = np.zeros(grid[::-1], np.uint8)
    mask.ravel()[cells] = 1
    return mask


def count_inside(cells: Floats, mask: Mask) -> int:
    return int(np.count_nonzero(mask.take(cells)))


def on_rim(cells: Floats, grid: Size) -> Floats:
    """Those at the edge of the view, where a shaft comes in from its trocar."""
    kept: Floats = cells[_rim(grid).take(cells)]
    return kept


def on_other_grid(cells: Floats, grid: Size, other: Size) -> Floats:
    """For each, the cell of `other` that it lies in. Both grids span the same picture."""
    return _cell_map(grid, other).take(cells)


@cache
def _all_positions(grid: Size) -> Floats:
    return np.indices(grid[::-1], float)[::-1].reshape(2, -1)


@cache
def _rim(grid: Size) -> Mask:
    columns, rows = (np.linspace(-1, 1, side) for side in grid)
    rim: Mask = (np.hypot(columns, rows[:, None]) > _RIM_RADIUS).ravel()
    return rim


@cache
def _cell_map(grid: Size, other: Size) -> Floats:
    columns, rows = (np.arange(side) * new // side for side, new in zip(grid, other, strict=True))
    cells: Floats = (rows[:, None] * other[0] + columns).ravel()
    return cells
