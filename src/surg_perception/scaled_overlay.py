"""A frame's overlay at a smaller size, which is quicker to draw than to shrink."""

import math
from dataclasses import replace

import cv2

from surg_perception.arrays import Box, Image, Mask, Size, size_of
from surg_perception.camera.field_of_view import shrink
from surg_perception.result import FrameResult


def draw_scaled(image: Image, result: FrameResult, size: Size) -> Image:
    """As `result.draw`, and so through the privacy gate."""
    if size != size_of(image):
        image = shrink(image, size)
        result = _resized(result, size)
    return result.draw(image)


def _resized(result: FrameResult, size: Size) -> FrameResult:
    """For drawing only: it scales just what is drawn."""
    x, y = (new / old for new, old in zip(size, size_of(result.gauze_mask), strict=True))

    def mask(values: Mask) -> Mask:
        return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST)

    def box(x0: int, y0: int, x1: int, y1: int) -> Box:
        return int(x0 * x), int(y0 * y), math.ceil(x1 * x), math.ceil(y1 * y)

    return replace(
        result,
        gauze=[replace(piece, box=box(*piece.box)) for piece in result.gauze],
        gauze_mask=mask(result.gauze_mask),
        instruments=[
            replace(tool, box=box(*tool.box), tip=tool.tip and (tool.tip[0] * x, tool.tip[1] * y))
            for tool in result.instruments
        ],
        instrument_mask=mask(result.instrument_mask),
        scene_mask=None if result.scene_mask is None else mask(result.scene_mask),
    )
