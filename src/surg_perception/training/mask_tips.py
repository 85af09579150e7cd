"""Tips and identities read off an instrument's outline, for frames that have only masks."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.camera.field_of_view import lit_pixels
from surg_perception.instruments.jaws import between_jaws


@dataclass(frozen=True)
class Reading:
    entries: list[Floats]  # the middle of each stretch where it meets the edge of the view
    single: bool  # shaped like one instrument
    tip: Floats | None


def view_mask(image: Image) -> Mask:
    """1 inside the endoscope's picture, which may be round, and 0 on the black round it."""
    lit: Mask = cv2.morphologyEx(
        lit_pixels(image).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)
    )
    if contours := cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(lit, cv2.convexHull(np.concatenate(contours)), 1)
    return lit


def distance_to_edge(view: Mask) -> Floats:
    padded = cv2.copyMakeBorder(view, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    return cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1]


def at_edge(edge_distance: Floats, frame_shape: tuple[int, ...]) -> Mask:
    """Labellers stop a little short of the edge of the view."""
    near: Mask = edge_distance < 0.015 * math.hypot(*frame_shape)
    return near


def reaches(pixels: Mask, tip: Floats) -> bool:
    """Whether a tip lies on the largest patch of an instrument's mask, or between its jaws."""
    contours, _ = cv2.findContours(
        pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return False
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))
    depth = cv2.pointPolygonTest(hull, tip.tolist(), measureDist=True)
    return bool(depth > -0.015 * pixels.shape[1])


def read_outline(own: Mask, edge_distance: Floats) -> Reading:
    """`edge_distance` gives each pixel's distance from the edge of the view."""
    span = float(np.hypot(*own.shape))
    contact = (own & at_edge(edge_distance, own.shape)).view(np.uint8)
    stretches, _ = cv2.findContours(contact, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    entries = [stretch[:, 0].mean(axis=0) for stretch in stretches]
    contours, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = np.concatenate(contours)[:, 0]
    solidity = int(np.count_nonzero(own)) / max(cv2.contourArea(cv2.convexHull(outline)), 1)
    if len(entries) != 1:
        return Reading(entries, single=len(entries) > 1 and solidity > 0.85, tip=None)
    width = math.hypot(*cv2.boundingRect(stretches[0])[2:])
    reach = np.linalg.norm(outline - entries[0], axis=1)
    tip = outline[reach >= reach.max() - 0.008 * span].mean(axis=0)
    far_end, entry = outline[reach.argmax()].tolist(), entries[0].tolist()
    middle = between_jaws(max(contours, key=len), far_end, entry, own.shape[1])
    if middle is not None:
        tip = np.array(middle)
    # The far end of a stub, or one that grazes the edge, is as likely a corner as a tip.
    clear = reach.max() > 0.8 * width and edge_distance[int(tip[1]), int(tip[0])] > 0.025 * span
    single = solidity > (0.66 if middle is None else 0.5)
    return Reading(entries, single, tip if clear else None)
