"""From logits on the network's grid to masks at the frame's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Box, Floats, Mask, size_of
from surg_perception.camera.field_of_view import FieldOfView

NO_CLASS = 255

# Logits are interpolated as bytes, from -_MAX_LOGIT at 0 to +_MAX_LOGIT at 255. Clipping them makes
# two regions that touch meet halfway.
_MAX_LOGIT = 4.0
_ZERO_LEVEL = 127.5
_MAX_LEVEL = np.uint8(254)  # with 255, rounding could give a pixel to both of those regions
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Region:
    """One label's pixels in a mask at the frame's size."""

    label: int
    box: Box
    area: int


def empty_mask(field: FieldOfView) -> Mask:
    return np.zeros(field.frame_size[::-1], np.uint8)


def upscale_labels(
    logits: Floats, labels: Mask, field: FieldOfView, value: int | None = None
) -> tuple[Mask, list[Region]]:
    """A label image at the frame's size, and its regions. With `value`, all are drawn in that one.

    Outlines are where the bilinearly interpolated logits cross zero, so they are smooth. `labels`,
    on a grid of any size, says which region each cell belongs to, and must extend a little past the
    outlines (see `grow_labels`).

    The work is done on horizontal runs of pixels, so its cost follows the outlines' length and not
    the frame's area.
    """
    labels = cv2.resize(labels, size_of(logits), interpolation=cv2.INTER_NEAREST)
    gain = _ZERO_LEVEL / _MAX_LOGIT
    levels = cv2.addWeighted(logits, gain, logits, 0, _ZERO_LEVEL, dtype=cv2.CV_8U)
    regions, runs, values = [], [], []
    for label in range(1, int(labels.max()) + 1):
        rows, starts, ends = _runs(cv2.min(levels, (labels == label) * _MAX_LEVEL), field)
        if len(rows):
            box = int(starts.min()), int(rows[0]), int(ends.max()), int(rows[-1]) + 1
            regions.append(Region(label, box, int((ends - starts).sum())))
            runs.append(np.array([starts, ends]) + rows * field.frame_size[0])
            values.append(np.full(len(rows), value or label, np.uint8))
    if not regions:
        return empty_mask(field), []
    return _draw_runs(np.concatenate(runs, axis=1), np.concatenate(values), field), regions


def _runs(levels: Mask, field: FieldOfView) -> tuple[Floats, Floats, Floats]:
    """Row, first column and end column, in frame pixels, of each run above the zero level."""
    left, _, width, _ = cv2.boundingRect(levels)
    # A repeated column takes a region to the edge of the field; a black one then ends every run.
    padded = cv2.copyMakeBorder(levels, 0, 0, 1, 1, cv2.BORDER_REPLICATE)
    padded = cv2.copyMakeBorder(padded[:, left : left + width + 2], 0, 0, 1, 1, cv2.BORDER_CONSTANT)
    # Only the rows are interpolated in full. Along a row, the crossings are solved for.
    stretched = cv2.resize(padded, (width + 4, field.size[1])).ravel()
    inside = stretched > int(_ZERO_LEVEL)
    crossings = np.flatnonzero(inside[:-1] != inside[1:])
    before = stretched.take(crossings).astype(np.float32)
    fractions = (_ZERO_LEVEL - before) / (stretched.take(crossings + 1) - before)
    rows = crossings // (width + 4)
    cells = crossings - rows * (width + 4) + fractions + (left - 2)
    x0, y0, x1, _ = field.box
    scale = field.size[0] / levels.shape[1]
    columns = np.ceil(cells * scale + (x0 + scale / 2 - 0.5))
    columns = np.minimum(np.maximum(columns, x0), x1).astype(np.intp)
    starts, ends = columns[::2], columns[1::2]
    filled = starts < ends
    return rows[::2][filled] + y0, starts[filled], ends[filled]


def _draw_runs(runs: Floats, values: Mask, field: FieldOfView) -> Mask:
    """`runs` is (2, n): where each starts and ends in the flattened frame."""
    width, height = field.frame_size
    order = runs[0].argsort(kind="stable")
    edges = np.empty(2 * len(order) + 2, np.intp)
    edges[0], edges[-1] = 0, width * height
    edges[1:-1:2], edges[2:-1:2] = runs.take(order, axis=1)
    edges = np.maximum.accumulate(edges)
    colours = np.zeros(len(edges) - 1, np.uint8)  # background and runs alternate
    colours[1::2] = values.take(order)
    return colours.repeat(edges[1:] - edges[:-1]).reshape(height, width)


def scene_mask(logits: Floats, field: FieldOfView) -> Mask:
    """Each pixel's class, at the frame's size."""
    doubled = [cv2.resize(plane, None, fx=2, fy=2) for plane in logits]
    classes = np.argmax(doubled, axis=0).astype(np.uint8)
    mask = np.full(field.frame_size[::-1], NO_CLASS, np.uint8)
    field.crop(mask)[:] = cv2.resize(classes, field.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return mask


def grow_labels(labels: Mask, cells: int = 1) -> Mask:
    """Labels extended into the background, never into each other."""
    for _ in range(cells):
        labels = cv2.copyTo(labels, labels, cv2.dilate(labels, _NEIGHBOURS))
    return labels
