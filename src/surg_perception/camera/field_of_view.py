"""The part of a frame that holds the picture, and the way between it and the network's grids."""

from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Box, Floats, Image, Mask, Point, Size, size_of

BORDER_BRIGHTNESS = 30  # recorders lift the black border to about 20
_LIT_SHARE = 0.08  # of a row or column; burnt-in text stays under it
_PROBE_SIZE = (240, 180)
_LEAST_SHARE = 0.25  # of each side; anything smaller is a glint in a dark scene


@dataclass(frozen=True)
class FieldOfView:
    """A box in a frame of `frame_size`."""

    box: Box
    frame_size: Size

    @property
    def size(self) -> Size:
        x0, y0, x1, y1 = self.box
        return x1 - x0, y1 - y0

    def crop(self, picture: Image) -> Image:
        """A view of the picture's pixels inside the box, not a copy."""
        x0, y0, x1, y1 = self.box
        return picture[y0:y1, x0:x1]

    def to_frame(self, cells: Floats, grid: Size) -> Floats:
        """Points (..., 2) on a grid that spans the box, as frame pixels."""
        return (cells + 0.5) * np.divide(self.size, grid) - 0.5 + self.box[:2]

    def point_to_frame(self, cell: Point, grid: Size) -> Point:
        x, y = self.to_frame(np.asarray(cell), grid)
        return float(x), float(y)

    def resembles(self, other: "FieldOfView", tolerance: float = 0.03) -> bool:
        slack = tolerance * max(self.size)
        return self.frame_size == other.frame_size and all(
            abs(ours - theirs) <= slack for ours, theirs in zip(self.box, other.box, strict=True)
        )


def lit_pixels(image: Image) -> Mask:
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red) > BORDER_BRIGHTNESS


def find_field_of_view(image: Image) -> FieldOfView:
    """The frame without its black borders; the whole frame when it is too dark to tell."""
    width, height = size_of(image)
    lit = lit_pixels(cv2.resize(image, _PROBE_SIZE, interpolation=cv2.INTER_NEAREST_EXACT))
    x0, x1 = _lit_span(lit.mean(axis=0), width)
    y0, y1 = _lit_span(lit.mean(axis=1), height)
    return FieldOfView((x0, y0, x1, y1), (width, height))


def _lit_span(shares: Floats, length: int) -> tuple[int, int]:
    lit = np.flatnonzero(shares > _LIT_SHARE)
    if len(lit) < _LEAST_SHARE * len(shares):
        return 0, length
    step = length / len(shares)
    return int(lit[0] * step), min(length, int(np.ceil((lit[-1] + 1) * step)))


def shrink(image: Image, size: Size) -> Image:
    """Resize without aliasing. Several times faster than INTER_AREA at a fractional ratio."""
    width, height = size
    if image.shape[0] >= 4 * height:  # one field: interlaced video would turn into moire
        image = image[::2]
    if image.shape[1] > 1.5 * width or image.shape[0] > 1.5 * height:
        image = cv2.resize(image, (2 * width, 2 * height))
    return cv2.resize(image, size)
