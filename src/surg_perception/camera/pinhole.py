"""A pinhole camera in the ROS optical frame: x right, y down, z ahead."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg_perception.arrays import Floats, Size


@dataclass(frozen=True)
class Pinhole:
    size: Size
    focal_px: float

    @classmethod
    def with_view_angle(cls, size: Size, horizontal_deg: float) -> "Pinhole":
        return cls(size, float(size[0] / 2 / np.tan(np.radians(horizontal_deg) / 2)))

    @property
    def centre(self) -> Floats:
        return np.array([(side - 1) / 2 for side in self.size])

    def project(self, points: Floats) -> Floats:
        """Points (..., 3) as pixels (..., 2)."""
        return points[..., :2] / points[..., 2:] * self.focal_px + self.centre

    def point_at(self, pixel: Floats, depth: float) -> Floats:
        return np.append((pixel - self.centre) / self.focal_px * depth, depth)

    @cached_property
    def rays(self) -> Floats:
        """(height * width, 3): the unit vector through each pixel, row by row."""
        pixels = np.indices(self.size[::-1]).reshape(2, -1)[::-1].T
        rays = np.column_stack([(pixels - self.centre) / self.focal_px, np.ones(len(pixels))])
        unit: Floats = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        return unit.astype(np.float32)
