"""Resamples both pictures round a tip, so that matching is a search along rows."""

from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask, Size
from surg_perception.camera.calibration import Lens, RightCamera
from surg_perception.instruments.instrument import Instrument

_MESH = 16  # the lens is computed this many pixels apart, and interpolated
_LOG_BRIGHTNESS = np.log(np.arange(256, dtype=np.float32) + 30)


@dataclass(frozen=True)
class RightFrame:
    image: Image
    skew: float = 0.0  # its stamp minus the left frame's


@dataclass(frozen=True, eq=False)
class RectifiedPair:
    """Both pictures through one virtual pinhole, whose rows are epipolar lines.

    Its pixel (0, 0) is the tip. A point at column x in the left view is at x - disparity in the
    right one.
    """

    image: Image
    mask: Mask
    tool: Instrument
    lens: Lens
    right: RightCamera
    frame: RightFrame
    axes: Floats  # rows: the ray through the tip, and the steps of one column and of one row
    focal: float

    @property
    def width(self) -> float:
        return self.tool.outline.width * self.focal / self.lens.focal_px

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.right.centre))

    @property
    def motion(self) -> Floats:
        """How far the tip moved between the two exposures, in source pixels."""
        return np.multiply(self.tool.velocity or (0, 0), self.frame.skew).astype(np.float32)

    def rays(self, columns: Floats, rows: Floats) -> Floats:
        rays: Floats = np.stack([np.ones_like(columns), columns, rows], axis=-1) @ self.axes
        return rays

    def points(self, pixels: Floats, disparities: Floats) -> Floats:
        depths = self.focal * self.baseline / disparities
        points: Floats = self.rays(pixels[:, 0], pixels[:, 1]) * depths[:, None]
        return points

    def left_window(self, half: int) -> tuple[Floats, Mask]:
        """The left picture's pixels for a square round the tip, and which are the instrument's."""
        grid = self._grid(self.lens, np.eye(3), (-half, -half), (2 * half + 1,) * 2)
        own = cv2.remap(self.mask, grid, None, cv2.INTER_NEAREST) == self.tool.label
        return grid, own.view(np.uint8)

    def right_grid(self, corner: Size, size: Size) -> Floats:
        """A window's pixels in the right picture. A moving tool is sought where it had got to."""
        grid: Floats = self._grid(self.right.lens, self.right.rotation, corner, size) + self.motion
        return grid

    def _grid(self, lens: Lens, rotation: Floats, corner: Size, size: Size) -> Floats:
        counts = [-(-side // _MESH) + 2 for side in size]
        columns, rows = np.meshgrid(
            *(s + (np.arange(n) - 0.5) * _MESH - 0.5 for s, n in zip(corner, counts, strict=True))
        )
        mesh = lens.project(self.rays(columns, rows) @ rotation.T).astype(np.float32)
        return cv2.resize(mesh, None, fx=_MESH, fy=_MESH)[_MESH:, _MESH:][: size[1], : size[0]]


def sample_brightness(picture: Image, grid: Floats) -> Floats:
    """Log brightness, in which a glint that only one camera sees counts for less."""
    colours = cv2.remap(picture, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.LUT(cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY), _LOG_BRIGHTNESS)
