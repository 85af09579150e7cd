"""What is known about one instrument in one frame."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from surg_perception.arrays import Box, Floats, Point

UNKNOWN_TYPE = "other"
STUB_LENGTH = 0.15  # of the view's width; shorter than this, a tool is only just in view


@dataclass(frozen=True, eq=False)
class Pose:
    """Of the tip, in metres, in the (left) camera's optical frame."""

    method: Literal["shaft", "stereo"]
    position: Floats
    axis: Floats  # a unit vector along the shaft, towards the tip
    covariance: Floats  # (6, 6): position, then rotations about the frame's axes


@dataclass(frozen=True)
class Outline:
    """A mask as a rod, in source pixels. Known even when the tip is hidden."""

    rear: Point
    front: Point
    width: float


@dataclass(frozen=True)
class Instrument:
    """In source pixels."""

    label: int  # its value in this frame's mask
    type: str
    score: float
    box: Box
    tip: Point | None  # None unless it is valid
    direction: Point | None  # a unit vector along the shaft, towards the tip
    outline: Outline
    tip_score: float = 0.0  # 0 to 1
    why_no_tip: str = ""
    # Its part of the network's grid, as indices into the flattened grid.
    cells: Floats = field(default_factory=lambda: np.zeros(0, int), repr=False, compare=False)
    arm: str | None = None  # the robot's arm that holds it
    track_id: int = 0  # 0 without tracking
    velocity: Point | None = None  # of the tip, per second
    pose: Pose | None = None
    why_no_pose: str = ""
