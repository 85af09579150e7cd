"""Sets of cells on the grid of the `tips` and `embedding` heads, as indices into the flat grid."""

from functools import cache

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask, Size
from surg_perception.camera.field_of_view import lit_pixels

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


def meets_edge(cells: Floats, picture: Image, grid: Size) -> bool:
    """Whether they reach the frame's edge or its black border: the rim takes in whole corners."""
    if not len(outer := on_rim(cells, grid)):
        return False
    lit = lit_pixels(cv2.resize(picture, grid)).view(np.uint8)
    inner = cv2.erode(lit, np.ones((5, 5), np.uint8), borderValue=(0,))
    return not inner.take(outer).all()


@cache
def _all_positions(grid: Size) -> Floats:
    return np.indices(grid[::-1], float)[::-1].reshape(2, -1)


@cache
def _rim(grid: Size) -> Mask:
    columns, rows = (np.linspace(-1, 1, side) for side in grid)
    rim: Mask = (np.hypot(columns, rows[:, None]) > _RIM_RADIUS).ravel()
    return rim
