"""What the network says about one picture."""

import math
from typing import NamedTuple

import cv2

from surg_perception.arrays import Floats, Image

MASK_STRIDE = 2
CELL_STRIDE = 4
VIEW_CLASSES = ("ok", "obstructed", "no_picture", "out_of_body")

# The channels of the network's `masks` head.
INSTRUMENT_CHANNEL = 0
GAUZE_CHANNEL = 1
SCENE_CHANNELS = slice(2, None)


class Outputs(NamedTuple):
    """The network's heads, as float32 arrays for an input of H x W. All but `embedding` are logits.

    Read `masks` through `instrument_logits`, `gauze_logits` and `scene_logits`.
    """

    masks: Floats  # (2 + scene classes, H/2, W/2)
    tips: Floats  # (1, H/4, W/4): a peak at each instrument's tip
    embedding: Floats  # (E, H/4, W/4): cells of one instrument lie within 1 of each other
    types: Floats  # (types, rows, columns), a grid of any size: meaningful near a tip
    smoke: Floats  # (2,): probability, level
    view: Floats  # (4,): VIEW_CLASSES

    @property
    def instrument_logits(self) -> Floats:
        """(H/2, W/2): positive on any instrument."""
        logits: Floats = self.masks[INSTRUMENT_CHANNEL]
        return logits

    @property
    def gauze_logits(self) -> Floats:
        """(H/2, W/2): positive on gauze."""
        logits: Floats = self.masks[GAUZE_CHANNEL]
        return logits

    @property
    def scene_logits(self) -> Floats:
        """(scene classes, H/2, W/2): empty for a model without scene segmentation."""
        return self.masks[SCENE_CHANNELS]

    def are_finite(self) -> bool:
        return math.isfinite(sum(cv2.norm(head.ravel(), cv2.NORM_L1) for head in self))


class Analysis(NamedTuple):
    """What a backend makes of a frame."""

    picture: Image  # the field of view at the network's size
    outputs: Outputs
