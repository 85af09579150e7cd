"""The range of a tip, from where the instrument's pixels are in the right camera's picture.

The network's tips are several pixels off, and at an endoscope's baseline one pixel is over 1% of
the range. So the instrument's own pixels are matched, and the network does not run twice.

A tip alone is small, and may match clutter or the tissue between its jaws. So the instrument is
first cut into segments, which are matched coarsely as a chain whose depth changes gradually. The
head is then matched finely, near where the chain ends.
"""

import math
from dataclasses import dataclass

import numpy as np

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.camera.calibration import Lens, RightCamera, unit
from surg_perception.instruments.instrument import Instrument
from surg_perception.instruments.stereo.chain import HEAD_SEGMENTS, match_chain
from surg_perception.instruments.stereo.head import match_head
from surg_perception.instruments.stereo.pair import RectifiedPair, RightFrame

_COARSE_WIDTH_PX, _FINE_WIDTH_PX = 12, 32  # of the instrument, in the resampled pictures
_MAX_ZOOM = 1.5


@dataclass(frozen=True, eq=False)
class Match:
    """In metres, in the left camera's frame."""

    point: Floats  # the middle of the head's matched pixels
    relative_error: float  # of its range
    rise: float  # how much further away the tip is than that point
    rise_error: float
    shaft_points: Floats  # (n, 3): the middles of the matched segments behind the head
    shaft_errors: Floats  # (n,): of their ranges, relative


def match_tip(
    image: Image, mask: Mask, tool: Instrument, lens: Lens, right: RightCamera, frame: RightFrame
) -> Match:
    """Raises NoPoseError unless the instrument's head has one clear match."""
    tip_ray = lens.rays(np.array(tool.tip))
    sideways = unit(right.centre)
    ahead = unit(tip_ray - sideways * (tip_ray @ sideways))

    def pair(width_px: int) -> RectifiedPair:
        focal = lens.focal_px * min(_MAX_ZOOM, width_px / tool.outline.width)
        axes = [tip_ray / (tip_ray @ ahead), sideways / focal, np.cross(ahead, sideways) / focal]
        return RectifiedPair(image, mask, tool, lens, right, frame, np.array(axes), focal)

    coarse, fine = pair(_COARSE_WIDTH_PX), pair(_FINE_WIDTH_PX)
    chain = match_chain(coarse)
    head = match_head(fine, chain, fine.focal / coarse.focal)
    point = fine.points(head.centre[None], np.array([head.disparity]))[0]
    motion_error = 0.3 * float(np.linalg.norm(fine.motion)) * fine.focal / lens.focal_px
    tip = fine.points(np.zeros((1, 2)), np.array([max(head.disparity + head.step, 1)]))[0]
    shaft = np.flatnonzero(np.isfinite(chain.errors))
    shaft = shaft[shaft >= HEAD_SEGMENTS]
    return Match(
        point,
        math.hypot(head.error, motion_error) / head.disparity,
        float((tip - point) @ tip_ray),
        float(tip @ tip_ray) * head.step_error / head.disparity,
        coarse.points(chain.centres[shaft], chain.disparities[shaft]),
        chain.errors[shaft] / chain.disparities[shaft],
    )
