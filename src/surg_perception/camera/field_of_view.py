"""The part of a frame that holds the picture, and resizing it for the network."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from surg_perception.arrays import Box, Floats, Image, Mask, Point, Size, size_of

BORDER_BRIGHTNESS = 30  # recorders lift the black border to about 20
_BORDER_NOISE = 12  # grey levels above the darkest pixels
_BLACK_RANK = 27  # the second percentile of the samples
_MIN_LIT_SHARE = 0.08  # of a row or column that is in the picture; burnt-in text lights less
_PROBE_SIZE = (240, 180)
_THUMBNAIL_SIZE = (176, 128)
_MIN_SIDE_SHARE = 0.25  # of the frame; a smaller picture is a glint in a dark scene
_Number = TypeVar("_Number", float, Floats)


@dataclass(frozen=True)
class FieldOfView:
    """A box in a frame of `frame_size`."""

    box: Box
    frame_size: Size

    @classmethod
    def whole(cls, size: Size) -> "FieldOfView":
        return cls((0, 0, *size), size)

    @property
    def size(self) -> Size:
        x0, y0, x1, y1 = self.box
        return x1 - x0, y1 - y0

    def crop(self, picture: Image) -> Image:
        """A view of the picture's pixels inside the box, not a copy."""
        x0, y0, x1, y1 = self.box
        return picture[y0:y1, x0:x1]

    def to_frame(self, column: _Number, row: _Number, grid: Size) -> tuple[_Number, _Number]:
        """Positions on a grid that spans the box, as x and y in frame pixels."""
        x0, y0, x1, y1 = self.box
        x_scale, y_scale = (x1 - x0) / grid[0], (y1 - y0) / grid[1]
        return column * x_scale + (x0 + x_scale / 2 - 0.5), row * y_scale + (y0 + y_scale / 2 - 0.5)

    def point_to_frame(self, cell: Point, grid: Size) -> Point:
        return self.to_frame(float(cell[0]), float(cell[1]), grid)

    def resembles(self, other: "FieldOfView", tolerance: float = 0.03) -> bool:
        """Whether each edge is within `tolerance`, a share of the longer side, of the other's."""
        slack = tolerance * max(self.size)
        return self.frame_size == other.frame_size and all(
            abs(ours - theirs) <= slack for ours, theirs in zip(self.box, other.box, strict=True)
        )


def lit_pixels(image: Image) -> Mask:
    return _brightness(image) > BORDER_BRIGHTNESS


def _brightness(image: Image) -> Mask:
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)


def find_field_of_view(image: Image) -> FieldOfView:
    """The frame without its black borders; the whole frame when it is too dark to tell."""
    width, height = size_of(image)
    probe = _brightness(cv2.resize(image, _PROBE_SIZE, interpolation=cv2.INTER_NEAREST_EXACT))
    # Beside a border that is truly black, a dim part of the scene may still hold an instrument.
    black = int(np.sort(probe[::8, ::4], axis=None)[_BLACK_RANK])
    lit = probe > min(black + _BORDER_NOISE, BORDER_BRIGHTNESS)
    x0, x1 = _lit_span(lit.view(np.uint8), 0, width)
    y0, y1 = _lit_span(lit.view(np.uint8), 1, height)
    return FieldOfView((x0, y0, x1, y1), (width, height))


def _lit_span(probe: Mask, axis: int, length: int) -> tuple[int, int]:
    """The first lit column (axis 0) or row (axis 1) and the end of the last, in frame pixels."""
    shares = cv2.reduce(probe, axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
    # Capture cards leave a bright line at the frame's edge.
    lit = np.flatnonzero(cv2.medianBlur(np.pad(shares, 1), 3).ravel()[1:-1] > _MIN_LIT_SHARE)
    if len(lit) < _MIN_SIDE_SHARE * len(shares):
        return 0, length
    step = length / len(shares)
    return int(lit[0] * step), min(length, int(np.ceil((lit[-1] + 1) * step)))


class Shrinking(NamedTuple):
    """How `shrink` samples a picture. The GPU backends come close to it, by the same plan."""

    row_step: int  # 1 or even: reading both fields of interlaced video would give moire
    samples: int  # averaged along each side, against aliasing: 1 or 2

    @property
    def first_row(self) -> int:
        """The middle one of a step, so that the picture does not shift."""
        return (self.row_step - 1) // 2


def plan_shrinking(source: Size, size: Size) -> Shrinking:
    row_step = 2 * (source[1] // (4 * size[1])) or 1  # leaves at least two rows for each new one
    low, high = sorted((source[0] / size[0], source[1] // row_step / size[1]))
    # Up to three pixels for each new one, a bilinear sample reads most of them.
    return Shrinking(row_step, 2 if low >= 2 and high > 3 else 1)


def shrink(image: Image, size: Size) -> Image:
    """Resize with little aliasing. Several times faster than INTER_AREA at a fractional ratio."""
    plan = plan_shrinking(size_of(image), size)
    rows = image[plan.first_row :: plan.row_step]
    if plan.samples == 1:
        return cv2.resize(rows, size)
    # An exact halving is OpenCV's fastest resize. Factors, unlike sizes, allow for an odd side.
    width, height = size_of(rows)
    halved = cv2.resize(rows, None, fx=0.5, fy=0.5)
    return cv2.resize(halved, None, fx=2 * size[0] / width, fy=2 * size[1] / height)


def thumbnail(picture: Image) -> Image:
    """The network's picture, small enough for the measures of smoke and of a frozen camera."""
    return picture if size_of(picture) == _THUMBNAIL_SIZE else cv2.resize(picture, _THUMBNAIL_SIZE)
