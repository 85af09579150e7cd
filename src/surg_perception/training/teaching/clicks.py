"""Instrument masks from a few clicks, for frames that no teacher can label yet.

A clicks file has a row per instrument: `image`, `type`, `tip_x`, `tip_y`, and `points` on the
instrument from its jaws backwards, as "x y x y ...". What a row needs depends on its frame:

- With no labels: points, and a tip unless the dataset gives one.
- With boxes: one point. A row without a tip says that the tip is out of view.
- With a mask, or to leave the mask to a teacher: tips alone, and all that the frame shows.

An empty row says that the frame shows no instrument, or, beside a mask, no tip.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask, size_of
from surg_perception.datasets.manifest import Record, Row, read_rows
from surg_perception.errors import UserError
from surg_perception.training.teaching.tools import Outliner, Tool

_SMALL_HEAD = 0.08  # of the frame's width; such a head gets a closer look


class ClickRow(Row, frozen=True):
    image: str
    type: str | None = None
    tip_x: float | None = None
    tip_y: float | None = None
    points: str = ""

    @property
    def tip(self) -> Floats | None:
        if self.tip_x is None or self.tip_y is None:
            return None
        return np.array([self.tip_x, self.tip_y])

    @property
    def clicks(self) -> Floats:
        """(n, 2)"""
        return np.array(self.points.split(), float).reshape(-1, 2)


def read_clicks(path: Path, records: Sequence[Record]) -> dict[str, list[ClickRow]]:
    clicks = defaultdict(list)
    images = {record.row.image for record in records}
    for row in read_rows(path, ClickRow):
        if row.image not in images:
            raise UserError(f"{path} names {row.image}, which is not in the dataset")
        if not re.fullmatch(r"(\d+(\.\d*)?\s+\d+(\.\d*)?(\s+|$))*", row.points):
            raise UserError(f"{path}: the points of {row.image} are not pairs of pixels, x y")
        clicks[row.image].append(row)
    return dict(clicks)


def clicked_tools(record: Record, rows: Sequence[ClickRow], sam: Outliner) -> list[Tool]:
    image = record.image()
    rows = [row for row in rows if row.points]
    clicks = [row.clicks for row in rows]
    tools = []
    for row, points in zip(rows, clicks, strict=True):
        if row.tip is None and not record.tips:
            raise UserError(f"{row.image}: neither its clicks nor tips.csv give a tip")
        tip = record.tips[0].tip if row.tip is None else row.tip
        others = [other[len(other) // 2] for other in clicks if other is not points]
        pixels = _outline(sam, image, points, others)
        if len(points) > 3:  # a marker or a change of colour can end SAM's outline early
            shaft = _outline(sam, image, points[-2:], others)
            pixels = pixels | shaft if shaft.sum() < pixels.sum() else pixels
        head_length = float(np.linalg.norm(points[:2] - tip, axis=1).max())
        if head_length < _SMALL_HEAD * image.shape[1]:
            pixels = _with_sharper_head(sam, image, pixels, points, tip, head_length)
        tools.append(Tool(pixels, tip, row.type))
    return tools


def _outline(sam: Outliner, image: Image, points: Floats, others: Sequence[Floats]) -> Mask:
    """SAM's best reading among those that hold the most clicks, without unclicked patches."""
    columns, rows = np.clip(points, 0, np.subtract(size_of(image), 1)).astype(int).T
    readings = sam.outlines(image, inside=list(points), outside=others)
    pixels, _ = max(readings, key=lambda r: r[0][rows, columns].mean() + r[1] - 2 * r[0].mean())
    patches = cv2.connectedComponents(pixels.view(np.uint8))[1]
    clicked: Mask = pixels & np.isin(patches, patches[rows, columns])
    return clicked


def _with_sharper_head(
    sam: Outliner, image: Image, pixels: Mask, points: Floats, tip: Floats, head_length: float
) -> Mask:
    reach = max(2.5 * head_length, 0.08 * image.shape[1])
    corner = np.maximum(tip - reach, 0).astype(int)
    window = np.s_[corner[1] : int(tip[1] + reach), corner[0] : int(tip[0] + reach)]
    near = points[np.abs(points - tip).max(axis=1) < reach] - corner
    closer = np.zeros_like(pixels)
    closer[window] = _outline(sam, np.ascontiguousarray(image[window]), near, ())
    head = np.zeros(pixels.shape, np.uint8)
    cv2.circle(head, tip.astype(int).tolist(), round(1.3 * head_length), 1, -1)
    plausible = closer[head > 0].mean() < 0.45  # more would be the background
    return np.where(head > 0, closer, pixels) if plausible else pixels
