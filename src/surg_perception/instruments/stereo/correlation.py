"""What the coarse and the fine match share."""

import numpy as np

from surg_perception.arrays import Floats

MIN_LEAD = 0.02  # of the best correlation over a rival's
MAX_DEPTH_SLOPE = 2.5  # change of depth along the instrument, per unit across the view
DISPARITY_ERROR_PX = 0.1  # even of a perfect match
RIM = np.ones((3, 3), np.uint8)  # a mask is grown by this, since the outline is what matches best


def correlation(patch: Floats, windows: Floats) -> Floats:
    """The normalised cross-correlation of pixels (n,) with each column of (n, shifts)."""
    centred = patch - patch.mean()
    windows = windows - np.ones(len(patch), np.float32) @ windows / len(patch)
    energy = np.einsum("ij,ij->j", windows, windows) * (centred @ centred)
    scores: Floats = centred @ windows / np.sqrt(energy + 1e-6)
    return scores
