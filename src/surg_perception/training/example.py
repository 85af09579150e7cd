"""A picture with every label that training uses, each of which may be unknown."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask, Size, size_of
from surg_perception.datasets.manifest import IGNORE

ANONYMOUS = 254  # an instrument, but which one is unknown
INSTRUMENTS, GAUZE, TYPES, REGION = range(4)
# Values of the REGION plane.
OUTSIDE, TIPS_KNOWN, TIPS_UNKNOWN = range(3)
UNKNOWN_LEVEL = (0.0, 1.0)
CLEAR_LEVEL = (0.0, 0.01)
# Ex-vivo tissue and lifelike phantoms: either `ok` or `out_of_body` is right.
USABLE = "usable"


@dataclass
class Example:
    image: Image
    planes: Mask  # (height, width, 4): INSTRUMENTS, GAUZE, TYPES (IGNORE if unknown), REGION
    tips: dict[int, Floats] = field(default_factory=dict)  # by the instrument's value
    smoke: bool | None = None
    level: tuple[float, float] = UNKNOWN_LEVEL  # lower and upper bound
    view: str | None = None  # one of VIEW_CLASSES, or USABLE
    outline_weight: float = 1.0
    scene: Mask | None = None

    @classmethod
    def empty(cls, image: Image) -> "Example":
        """Known to show neither instruments nor gauze."""
        planes = np.empty((*image.shape[:2], 4), np.uint8)
        planes.view(np.uint32).fill(_packed(0, 0, IGNORE, TIPS_KNOWN))
        return cls(image, planes)

    @property
    def size(self) -> Size:
        return size_of(self.image)

    @property
    def shows_tissue(self) -> bool:
        """Frames without a view label are nearly all of operations."""
        return self.view in ("ok", USABLE, None)

    def free_value(self) -> int:
        """An instrument value that the example does not use."""
        used = cv2.calcHist([self.planes], [INSTRUMENTS], None, [256], [0, 256]).ravel() > 0
        return next(v for v in range(1, ANONYMOUS) if not used[v] and v not in self.tips)

    def cover(self, where: Mask, instrument: int = 0, gauze: int = 0) -> None:
        """Relabel for something laid on top. A tip that it hides becomes unknown."""
        labels = _packed(instrument, gauze, IGNORE, TIPS_KNOWN)
        np.copyto(self.planes.view(np.uint32)[..., 0], labels, where=where)
        if self.scene is not None:
            self.scene[where] = IGNORE
        for value, tip in list(self.tips.items()):
            if self.shows(tip) and where[int(tip[1]), int(tip[0])]:
                del self.tips[value]
                self.ignore_tips_near(tip, 0.15 * self.size[0])

    def bare(self) -> Mask:
        """Pixels in the view on which no instrument is known to lie."""
        plane = self.planes[..., INSTRUMENTS]
        bare: Mask = ((plane == 0) | (plane == IGNORE)) & (self.planes[..., REGION] != OUTSIDE)
        return bare

    def underlay(self, layer: Image) -> None:
        """Take `layer` as the picture beneath the instruments."""
        cv2.copyTo(layer, self.bare().view(np.uint8), self.image)

    def shows(self, point: Floats) -> bool:
        x, y = point
        inside = 0 <= x < self.size[0] and 0 <= y < self.size[1]
        return bool(inside and self.planes[int(y), int(x), REGION] != OUTSIDE)

    def ignore_tips_near(self, point: Floats, radius: float) -> None:
        x0, y0 = np.maximum(point - radius, 0).astype(int)
        x1, y1 = np.maximum(point + radius, 0).astype(int)
        region = self.planes[y0:y1, x0:x1, REGION]
        region[region == TIPS_KNOWN] = TIPS_UNKNOWN


def _packed(*values: int) -> np.uint32:
    """One pixel of all four planes as one number, which is much faster to assign."""
    return np.uint32(np.array(values, np.uint8).view(np.uint32)[0])
