"""Steps that turn any head's logits into results."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from surg_perception.arrays import Box, Floats, Mask, size_of
from surg_perception.camera.field_of_view import FieldOfView

_LEVELS_PER_LOGIT = 16


@dataclass(frozen=True)
class Region:
    label: int
    box: Box
    area: int
    centroid: tuple[float, float]


def empty_mask(field: FieldOfView) -> Mask:
    return np.zeros(field.frame_size[::-1], np.uint8)


def scale_up(logits: Floats, labels: Mask, field: FieldOfView) -> tuple[Mask, list[Region]]:
    """A label image at the frame's size, and what is in it.

    Outlines come from the interpolated logits, so they are smooth. `labels`, on any grid, says
    whose each pixel is, and must reach a little past the outline.
    """
    mask = empty_mask(field)
    boxes = ndimage.find_objects(labels)
    if not boxes:
        return mask, []
    levels = np.clip(logits * _LEVELS_PER_LOGIT + 128, 0, 255).astype(np.uint8)
    _, inside = cv2.threshold(cv2.resize(levels, field.size), 127, 255, cv2.THRESH_BINARY)
    owners = cv2.resize(labels, field.size, interpolation=cv2.INTER_NEAREST_EXACT)
    np.bitwise_and(owners, inside, out=field.crop(mask))
    return mask, list(_regions(mask, boxes, size_of(labels), field))


def _regions(
    mask: Mask, boxes: list[tuple[slice, slice] | None], grid: tuple[int, int], field: FieldOfView
) -> Iterator[Region]:
    for label, cells in enumerate(boxes, 1):
        if cells is None:
            continue
        rows, columns = cells
        corners = np.array([[columns.start - 1, rows.start - 1], [columns.stop, rows.stop]])
        (x0, y0), (x1, y1) = np.maximum(field.to_frame(corners, grid), 0).astype(int).tolist()
        own = (mask[y0 : y1 + 1, x0 : x1 + 1] == label).view(np.uint8)
        moments = cv2.moments(own)
        if area := moments["m00"]:
            x, y, width, height = cv2.boundingRect(own)
            yield Region(
                label,
                (x0 + x, y0 + y, x0 + x + width, y0 + y + height),
                int(area),
                (x0 + moments["m10"] / area, y0 + moments["m01"] / area),
            )


def spread(labels: Mask) -> Mask:
    """Labels grown by one cell into the background."""
    return np.where(labels > 0, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
