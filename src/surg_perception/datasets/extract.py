"""The frames of recordings that are worth labelling, with the model's guesses as COCO."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath

import cv2
import numpy as np

from surg_perception.arrays import Floats, Mask, size_of
from surg_perception.camera.encodings import decode_file
from surg_perception.datasets.classes import GAUZE, TIP
from surg_perception.datasets.coco_writing import (
    IMAGES_FOLDER,
    CocoLabels,
    Geometry,
    polygon_geometry,
    tip_geometry,
)
from surg_perception.datasets.picking import case_name, most_varied, sample_frames
from surg_perception.perceiver import Perceiver
from surg_perception.result import FrameResult
from surg_perception.sources.recording import Recording

_CANDIDATES_PER_FRAME = 10


class Extraction:
    """A COCO set in which each recording is one case, in a folder of its name."""

    def __init__(self, perceiver: Perceiver, out: Path) -> None:
        self._perceiver, self._out = perceiver, out
        self._cases: set[str] = set()
        self._labels = CocoLabels(
            f"Model-labelled by {perceiver.model.name}; to be corrected.",
            [GAUZE, TIP, *perceiver.model.instrument_types],
        )

    @property
    def frame_count(self) -> int:
        return len(self._labels.images)

    def add(self, name: PurePath, recording: Recording, wanted: int) -> list[str]:
        """Writes up to `wanted` of its frames. Returns what went wrong with the others."""
        case = case_name(name, self._cases)
        self._cases.add(case)
        size = _CANDIDATES_PER_FRAME * wanted
        pool, problems = sample_frames(recording, self._perceiver, size, case)
        for chosen in sorted(islice(most_varied(pool), wanted), key=lambda frame: frame.index):
            path = self._out / IMAGES_FOLDER / chosen.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(chosen.jpeg)
            image = decode_file(chosen.jpeg)
            shapes = list(_shapes(self._perceiver.process(image)))
            self._labels.add(chosen.name, size_of(image), shapes)
        return problems

    def write_labels(self) -> None:
        if self.frame_count:
            self._labels.write(self._out)


def _shapes(result: FrameResult) -> Iterator[tuple[str, Geometry]]:
    for polygon in _polygons(result.gauze_mask):
        yield GAUZE, polygon_geometry([polygon])
    for tool in result.instruments:
        if polygons := _polygons((result.instrument_mask == tool.label).view(np.uint8)):
            yield tool.type, polygon_geometry(polygons)
        if tool.tip:
            yield TIP, tip_geometry(tool.tip)


def _polygons(mask: Mask) -> list[Floats]:
    """With few enough corners to be dragged."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simple = (cv2.approxPolyDP(contour, mask.shape[1] / 400, True) for contour in contours)
    return [points[:, 0] + 0.5 for points in simple if cv2.contourArea(points) > mask.size / 5000]
