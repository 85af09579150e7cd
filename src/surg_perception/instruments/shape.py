"""One instrument's outline and spread, in cells of the network's grid."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from surg_perception.arrays import Floats, Mask, Point, Size
from surg_perception.instruments.cells import as_mask


class Shape(NamedTuple):
    mask: Mask
    outline: Floats  # (n, 1, 2): the corners of its main patch
    corners: list[list[float]]  # of all its patches
    centre: Point
    spread: tuple[float, float, float]  # the central moments xx, xy and yy
    span: float  # the diagonal of its box


def shape_of(cells: Floats, grid: Size) -> Shape:
    mask = as_mask(cells, grid)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = np.concatenate(outlines).reshape(-1, 2).tolist()
    x, y, width, height = cv2.boundingRect(mask)
    moments = cv2.moments(mask[y : y + height, x : x + width])
    return Shape(
        mask,
        max(outlines, key=len),
        corners,
        (x + moments["m10"] / moments["m00"], y + moments["m01"] / moments["m00"]),
        (moments["mu20"], moments["mu11"], moments["mu02"]),
        math.hypot(width - 1, height - 1),
    )
