"""Steps that turn any head's logits into results."""

from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Box, Floats, Mask, size_of
from surg_perception.camera.field_of_view import FieldOfView

NO_CLASS = 255
SURE_LOGIT = 4.0  # clipped to this, touching regions meet halfway and leave no gap


@dataclass(frozen=True)
class Region:
    label: int
    box: Box
    area: int


def empty_mask(field: FieldOfView) -> Mask:
    return np.zeros(field.frame_size[::-1], np.uint8)


def scale_up(
    logits: Floats, labels: Mask, field: FieldOfView, inside: Mask | None, value: int = 0
) -> tuple[Mask, list[Region]]:
    """A label image at the frame's size, and what is in it. With a `value`, all get that one.

    Outlines come from the interpolated logits, so they are smooth; `inside` has them already where
    a GPU made them. `labels`, on any grid, says whose each pixel is, and must reach a little past
    the outline. Only the regions' boxes are touched, since most of a large frame is tissue.
    """
    mask, regions = empty_mask(field), []
    grid = size_of(logits)
    owners = cv2.resize(labels, grid, interpolation=cv2.INTER_NEAREST_EXACT)
    levels = (np.clip(logits, -SURE_LOGIT, SURE_LOGIT) * (127 / SURE_LOGIT) + 128).astype(np.uint8)
    for label in range(1, int(labels.max()) + 1):
        own = owners == label
        x, y, width, height = cv2.boundingRect(own.view(np.uint8))
        corners = np.clip([[x - 1, y - 1], [x + width + 1, y + height + 1]], 0, grid)
        cells = np.s_[corners[0, 1] : corners[1, 1], corners[0, 0] : corners[1, 0]]
        pixels = np.rint(corners * field.size / grid).astype(int) + field.box[:2]
        (x0, y0), (x1, y1) = pixels.tolist()
        if not width or x0 == x1 or y0 == y1:
            continue
        if inside is None or ((levels[cells] > 127) & ~own[cells]).any():
            alone = cv2.resize(levels[cells] * own[cells], (x1 - x0, y1 - y0))
            patch = cv2.threshold(alone, 127, value or label, cv2.THRESH_BINARY, dst=alone)[1]
        else:
            patch = inside[y0:y1, x0:x1] & np.uint8(value or label)
        if area := cv2.countNonZero(patch):
            cv2.copyTo(patch, patch, mask[y0:y1, x0:x1])
            x, y, width, height = cv2.boundingRect(patch)
            regions.append(Region(label, (x0 + x, y0 + y, x0 + x + width, y0 + y + height), area))
    return mask, regions


def scene_mask(logits: Floats, field: FieldOfView) -> Mask:
    """Each pixel's class, at the frame's size."""
    doubled = [cv2.resize(plane, None, fx=2, fy=2) for plane in logits]
    classes = np.argmax(doubled, axis=0).astype(np.uint8)
    mask = np.full(field.frame_size[::-1], NO_CLASS, np.uint8)
    field.crop(mask)[:] = cv2.resize(classes, field.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return mask


def spread(labels: Mask) -> Mask:
    """Labels grown by one cell into the background."""
    return np.where(labels > 0, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
