"""A second, closer look at a small instrument.

From a camera that stands back from a bench, jaws are two or three of the network's pixels wide.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from surg_perception.arrays import Mask, Point
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.instrument import Instrument

Look = Callable[[FieldOfView], tuple[Mask, list[Instrument]]]  # runs the network on that part

_MAX_LOOKS = 2  # each takes as long as the frame did
# Shares of the field of view's width.
_MAX_WIDTH = 0.065  # of an instrument that gains by it
_MAX_SHIFT = 0.06  # of its tip
_BEHIND_TIP = 0.06  # where the close-up is centred, so that it shows some shaft
_MIN_COVER = 0.5  # of the closer outline, by the first


def refine_small(
    tools: list[Instrument], mask: Mask, field: FieldOfView, look: Look
) -> list[Instrument]:
    """`tools` with sharper tips and outlines. `mask` is changed in place."""
    small = [t for t in tools if t.tip and t.outline.width < _MAX_WIDTH * field.size[0]]
    refined = {
        tool.label: _refined(tool, _max_shift(tool, tools, field), mask, field, look)
        for tool in small[:_MAX_LOOKS]
    }
    return [refined.get(tool.label, tool) for tool in tools]


def _max_shift(tool: Instrument, tools: list[Instrument], field: FieldOfView) -> float:
    """In pixels. A tip must not move over to another instrument's."""
    gaps = [math.dist(t.tip, tool.outline.front) for t in tools if t.tip and t is not tool]
    return min([_MAX_SHIFT * field.size[0], *(gap / 2 for gap in gaps)])


def _refined(
    tool: Instrument, max_shift: float, mask: Mask, field: FieldOfView, look: Look
) -> Instrument:
    """Unchanged, unless the close-up shows the same instrument with its tip."""
    assert tool.tip is not None
    assert tool.direction is not None
    window = _window(tool.tip, tool.direction, field)
    closer_mask, found = look(window)
    labels = window.crop(mask)
    before = labels == tool.label
    for closer in found:
        if not closer.tip or math.dist(closer.tip, tool.tip) > max_shift:
            continue
        after = window.crop(closer_mask) == closer.label
        if np.count_nonzero(before & after) >= _MIN_COVER * np.count_nonzero(after):
            labels[before] = 0
            labels[after & (labels == 0)] = tool.label
            x, y, width, height = cv2.boundingRect((mask == tool.label).view(np.uint8))
            return replace(
                tool,
                box=(x, y, x + width, y + height),
                tip=closer.tip,
                tip_score=closer.tip_score,
                outline=replace(tool.outline, front=closer.tip),
            )
    return tool


def _window(tip: Point, direction: Point, field: FieldOfView) -> FieldOfView:
    """Half of the field's width and height, inside it."""
    size = np.array(field.size) // 2
    corner = tip - _BEHIND_TIP * field.size[0] * np.array(direction) - size / 2
    x, y = np.clip(corner, field.box[:2], field.box[2:] - size).astype(int).tolist()
    return FieldOfView((x, y, x + int(size[0]), y + int(size[1])), field.frame_size)
