"""Pieces of gauze in one frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from surg_perception.arrays import Box, Floats, Mask, Point
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.model.bundle import Thresholds
from surg_perception.model.decoding import empty_mask, scale_up, spread

_MOST_PIECES = 255


@dataclass(frozen=True)
class GauzePiece:
    """One connected patch, in source pixels. A tool lying across a swab makes two."""

    box: Box
    centroid: Point
    area: int
    score: float
    track_id: int = 0  # 0 without tracking


def find_gauze(
    logits: Floats, field: FieldOfView, thresholds: Thresholds
) -> tuple[Mask, list[GauzePiece]]:
    """The mask (0 or 255) at the frame's size, and its pieces, largest first."""
    inside = logits > 0
    if not inside.any():
        return empty_mask(field), []
    count, patches = cv2.connectedComponents(inside.view(np.uint8))
    areas = np.bincount(patches[inside], minlength=count)
    scores = np.bincount(patches[inside], expit(logits[inside]), count) / np.maximum(areas, 1)
    kept = [
        patch
        for patch in np.argsort(-areas, kind="stable")[:_MOST_PIECES]
        if areas[patch] >= thresholds.gauze_area * logits.size
        and scores[patch] >= thresholds.gauze_score
    ]
    relabel = np.zeros(count, np.uint8)
    relabel[kept] = np.arange(1, len(kept) + 1)
    labels, regions = scale_up(logits, spread(relabel.take(np.asarray(patches, np.int32))), field)
    pieces = [
        GauzePiece(region.box, region.centroid, region.area, float(scores[kept[region.label - 1]]))
        for region in regions
    ]
    return cv2.threshold(labels, 0, 255, cv2.THRESH_BINARY, dst=labels)[1], pieces
