"""A dataset's counts and a contact sheet, to check before a long training run."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from surg_perception.arrays import Image, size_of
from surg_perception.datasets.manifest import IGNORE, Record
from surg_perception.drawing.overlay import GAUZE_COLOUR, draw_privacy_notice, draw_scene, tint
from surg_perception.errors import UserError
from surg_perception.perceiver import Perceiver
from surg_perception.result import FrameResult
from surg_perception.view.status import View

_COLUMNS, _ROWS, _TILE = 4, 4, (384, 240)
_LABELS = ("instruments", "gauze", "smoke", "scene")


def refuse_copies(records: Sequence[Record]) -> None:
    """Refuses a picture that is in two splits under different names."""
    seen: dict[bytes, Record] = {}
    for record in records:
        # Blank frames are identical without being copies.
        if record.row.image in record.made or record.row.view == "no_picture":
            continue
        digest = hashlib.sha256((record.folder / record.row.image).read_bytes()).digest()
        if (first := seen.setdefault(digest, record).row).split != record.row.split:
            raise UserError(
                f"{first.image} ({first.split}) and {record.row.image} ({record.row.split}) "
                "are the same picture"
            )


def describe(records: Sequence[Record]) -> str:
    lines = []
    for split in ("train", "val", "test"):
        if rows := [record.row for record in records if record.row.split == split]:
            counts = {name: sum(getattr(row, name) is not None for row in rows) for name in _LABELS}
            labelled = ", ".join(f"{name} {n}" for name, n in counts.items() if n) or "none"
            cases = len({row.case for row in rows})
            lines.append(f"{split}: {len(rows)} frames of {cases} case(s); labelled: {labelled}")
    if types := Counter(box.type for record in records for box in record.boxes):
        lines.append("instrument types: " + ", ".join(f"{t} {n}" for t, n in types.most_common()))
    if classes := next((r.scene_classes for r in records if r.row.scene), None):
        lines.append(f"scene classes: {', '.join(classes)}")
    return "\n".join(lines)


def contact_sheet(records: Sequence[Record], perceiver: Perceiver) -> Image:
    drawn = [r for r in records if r.row.instruments or r.row.scene or r.row.gauze] or records
    chosen = np.unique(np.linspace(0, len(drawn) - 1, _COLUMNS * _ROWS).astype(int))
    tiles = [
        cv2.resize(_drawn(drawn[i], perceiver), _TILE, interpolation=cv2.INTER_AREA) for i in chosen
    ]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)])


def perceive(record: Record, perceiver: Perceiver) -> FrameResult:
    """The results for a frame that is to be drawn. A `view` label can also hide the picture."""
    result = perceiver.process(record.image())
    if perceiver.hides_pictures and not View(record.row.view or "ok").allows_picture:
        return replace(result, picture_allowed=False)
    return result


def _drawn(record: Record, perceiver: Perceiver) -> Image:
    result = perceive(record, perceiver)
    canvas = result.visible(record.image())
    if not result.picture_allowed:
        draw_privacy_notice(canvas)
    size = size_of(canvas)
    if record.row.scene and (scene := record.scene_mask(size)) is not None:
        draw_scene(canvas, scene)
    masks = (record.instrument_mask(size), (80, 255, 80)), (record.gauze_mask(size), GAUZE_COLOUR)
    for mask, colour in masks:
        if mask is not None:
            for value in set(np.unique(mask).tolist()) - {0, IGNORE}:
                tint(canvas, mask, value, (0, 0, *size), colour)
    for tip in (row.tip for row in record.tips if np.isfinite(row.tip).all()):
        cv2.circle(canvas, tip.round().astype(int).tolist(), size[0] // 100 + 1, (0, 255, 255), -1)
    return canvas
