"""What the network says about one picture."""

from typing import NamedTuple

import numpy as np

from surg_perception.arrays import Floats, Image, Mask

MASK_STRIDE = 2
CELL_STRIDE = 4
VIEW_CLASSES = ("ok", "obstructed", "no_picture", "out_of_body")


class Outputs(NamedTuple):
    """Float32 arrays for an input of H x W. All but the embedding are logits."""

    masks: Floats  # (2 + classes, H/2, W/2): instrument, gauze, then any classes of the scene
    tips: Floats  # (1, H/4, W/4): a peak at each instrument's tip
    embedding: Floats  # (E, H/4, W/4): cells of one instrument lie within 1 of each other
    types: Floats  # (types, H/4, W/4): meaningful on an instrument's head
    smoke: Floats  # (2,): probability, level
    view: Floats  # (4,): VIEW_CLASSES

    def are_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self)


class Analysis(NamedTuple):
    """What a backend makes of a frame."""

    picture: Image  # the field of view at the network's size
    outputs: Outputs
    # From a GPU, until its next frame: the two masks at the frame's size, before labelling.
    inside: tuple[Mask | None, ...] = (None, None)
