"""Writes labels as COCO, laid out as CVAT imports it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from surg_perception.arrays import Floats, Point, Size
from surg_perception.datasets.classes import is_known, plain_name
from surg_perception.datasets.options import OPTIONS_FILE
from surg_perception.files import replace_text

IMAGES_FOLDER = "images/default"
LABELS_FILE = "annotations/instances_default.json"
_TIP_SQUARE = 3 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

Geometry = dict[str, Any]  # an annotation's `segmentation`, `bbox` and `area`


class CocoLabels:
    def __init__(self, description: str, classes: Iterable[str]) -> None:
        self._description, self._classes = description, list(dict.fromkeys(classes))
        self.images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(self, name: str, size: Size, shapes: Iterable[tuple[str, Geometry]]) -> None:
        """`name` is the picture's path below IMAGES_FOLDER. Each shape comes with its class."""
        number = len(self.images) + 1
        self.images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for kind, geometry in shapes:
            ids = {"id": len(self._annotations) + 1, "image_id": number}
            category = {"category_id": self._classes.index(kind) + 1}
            self._annotations.append(ids | category | geometry | {"iscrowd": 0})

    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the dataset."""
        content = {
            "info": {"description": self._description},
            "categories": [{"id": n, "name": name} for n, name in enumerate(self._classes, 1)],
            "images": self.images,
            "annotations": self._annotations,
        }
        files = {LABELS_FILE: json.dumps(content)}
        if own_types := [name for name in self._classes if not is_known(plain_name(name))]:
            files = {OPTIONS_FILE: yaml.safe_dump({"instrument_classes": own_types})} | files
        return files

    def write(self, folder: Path) -> None:
        for name, text in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            replace_text(folder / name, text)


def polygon_geometry(polygons: list[Floats]) -> Geometry:
    corners = np.concatenate(polygons)
    return {
        "segmentation": [polygon.round(1).ravel().tolist() for polygon in polygons],
        "bbox": np.append(corners.min(axis=0), np.ptp(corners, axis=0)).round(1).tolist(),
        "area": sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons),
    }


def tip_geometry(tip: Point) -> Geometry:
    """CVAT's COCO has no points, so a tip is the middle of a small square."""
    return polygon_geometry([np.add(tip, 0.5) + _TIP_SQUARE])
