"""Carries labels to a recording's other frames, for more poses and backgrounds to learn from.

A model that has learnt the labelled frames finds the objects, and SAM outlines each again. A frame
is kept only if the two agree on all of its objects.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from surg_perception.adaptation.outlining import box_of, iou
from surg_perception.arrays import Image, Mask
from surg_perception.datasets.manifest import IGNORE, FrameRow, Record
from surg_perception.perceiver import Perceiver
from surg_perception.training.teaching.boxes import deepest_point
from surg_perception.training.teaching.tools import Outliner

_MIN_AGREEMENT = 0.75  # IoU


def carry_labels(
    name: str, image: Image, tuned: Perceiver, start: Perceiver, sam: Outliner
) -> Record | None:
    """The frame with model-labelled masks, or None if they are in doubt."""
    found, earlier = tuned.process(image), start.process(image)
    if not found.view.allows_detections:
        return None
    tools = [found.instrument_mask == tool.label for tool in found.instruments]
    count, patches = cv2.connectedComponents(found.gauze_mask)
    gauze = [patches == patch for patch in range(1, count)]
    instrument_mask = _confirmed(image, tools, earlier.instrument_mask, sam)
    if instrument_mask is None:
        return None
    made: dict[str, Callable[[], Image]] = {name: image.copy, "instruments": instrument_mask.copy}
    if (gauze_mask := _confirmed(image, gauze, earlier.gauze_mask, sam)) is not None:
        made["gauze"] = gauze_mask.copy
    row = FrameRow(
        image=name,
        source="carried",
        case="carried",
        split="train",
        instruments="instruments",
        instruments_kind="instances",
        instruments_by="model",
        gauze="gauze" if "gauze" in made else None,
        gauze_by="model",
    )
    return Record(Path(), row, [], [], made)


def _confirmed(image: Image, objects: list[Mask], earlier: Mask, sam: Outliner) -> Mask | None:
    """A label image of SAM's outlines. What only a model sees, tuned or not, stays unknown."""
    labels = np.zeros(earlier.shape, np.uint8)
    labels[np.any([earlier > 0, *objects], axis=0)] = IGNORE
    for value, pixels in enumerate(objects, 1):
        readings = sam.outlines(image, box=box_of(pixels), inside=[deepest_point(pixels)])
        agreements = [iou(mask, pixels) for mask, _ in readings]
        if max(agreements) < _MIN_AGREEMENT:
            return None
        labels[readings[int(np.argmax(agreements))][0]] = value
    return labels
