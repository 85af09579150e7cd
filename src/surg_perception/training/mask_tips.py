"""Tips and identities read off an instrument's outline, for frames that have only masks."""

from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Floats, Mask


@dataclass(frozen=True)
class Reading:
    entries: list[Floats]  # the middle of each stretch where it meets the edge of the view
    entry_width: float
    single: bool  # shaped like one instrument
    tip: Floats | None


def read_outline(own: Mask, edge_distance: Floats) -> Reading:
    """`edge_distance` gives each pixel's distance from the edge of the view."""
    span = float(np.hypot(*own.shape))
    contact = (own & (edge_distance < 0.015 * span)).view(np.uint8)
    count, _, stats, centres = cv2.connectedComponentsWithStats(contact)
    entries = list(centres[1:])
    contours, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = np.concatenate(contours)[:, 0]
    solidity = own.sum() / max(cv2.contourArea(cv2.convexHull(outline)), 1)
    if count != 2:
        return Reading(entries, 0.0, single=count > 2 and solidity > 0.85, tip=None)
    width = float(np.hypot(stats[1, cv2.CC_STAT_WIDTH], stats[1, cv2.CC_STAT_HEIGHT]))
    reach = np.linalg.norm(outline - entries[0], axis=1)
    tip = outline[reach >= reach.max() - 0.008 * span].mean(axis=0)
    between_jaws = _between_jaws(max(contours, key=len), entries[0], reach.max())
    if between_jaws is not None:
        tip = between_jaws
    # The far end of a stub, or one that grazes the edge, is as likely a corner as a tip.
    clear = reach.max() > 0.8 * width and edge_distance[int(tip[1]), int(tip[0])] > 0.025 * span
    single = solidity > (0.66 if between_jaws is None else 0.5)
    return Reading(entries, width, single, tip if clear else None)


def _between_jaws(contour: Floats, entry: Floats, length: float) -> Floats | None:
    """The middle of the mouth of a deep notch that opens away from the entry."""
    outline = contour[:, 0].astype(float)
    corners = np.sort(cv2.convexHull(contour, returnPoints=False).ravel())
    for first, last in zip(corners, np.roll(corners, -1), strict=True):
        jaws = outline[[first, last]]
        notch = np.roll(outline, -first, axis=0)[: (last - first) % len(outline)]
        shorter_jaw = np.linalg.norm(jaws - entry, axis=1).min()
        if len(notch) < 12 or shorter_jaw < 0.72 * length:
            continue
        depth = shorter_jaw - np.linalg.norm(notch - entry, axis=1).min()
        mouth = np.linalg.norm(jaws[0] - jaws[1])
        if depth > max(0.2 * mouth, 0.04 * length) and mouth < 0.8 * length:
            middle: Floats = jaws.mean(axis=0)
            return middle
    return None
