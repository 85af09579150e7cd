"""A dataset folder with added labels, and contact sheets of them."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask, size_of
from surg_perception.datasets.manifest import CLASSES_FILE, IGNORE, BoxRow, FrameRow, Record, TipRow
from surg_perception.datasets.masks import write_labels
from surg_perception.files import write_picture

MANIFEST = "frames.csv"
_MASK_COLUMNS = ("instruments", "gauze", "parts", "scene")
_TILE, _COLUMNS, _TILES = (240, 176), 8, 48
_COLOURS = np.array([(0, 255, 0), (255, 255, 0), (255, 0, 255), (0, 255, 255)])


@dataclass
class Additions:
    """What a model adds to one frame."""

    masks: dict[str, Mask] = field(default_factory=dict)  # by the manifest's column
    cells: dict[str, Any] = field(default_factory=dict)  # other columns
    boxes: list[BoxRow] = field(default_factory=list)
    tips: list[TipRow] = field(default_factory=list)
    wrong_tips: list[TipRow] = field(default_factory=list)  # of the frame's own; left out


def write_dataset(frames: Iterable[tuple[Record, Additions]], out: Path) -> None:
    """Unchanged files are referred to where they are. The manifest is written last."""
    records, changed = [], defaultdict(list)
    out.mkdir(parents=True, exist_ok=True)
    for index, (record, additions) in enumerate(frames):
        records.append(written := _write_frame(record, additions, out, f"{index:06d}.png"))
        for column in {"instruments", "gauze"} & set(additions.masks):
            if (additions.masks[column] == 1).any():
                changed[column].append(written)
        if additions.cells.get("smoke"):
            changed["smoke"].append(written)
    for column, members in changed.items():
        shown = members[:: -(-len(members) // _TILES)]
        write_picture(out / f"added-{column}.png", _sheet(shown, column))
    if classes := next((record.scene_classes for record in records if record.row.scene), ()):
        (out / CLASSES_FILE).write_text("\n".join(classes) + "\n", encoding="utf-8")
    _write_rows(out / "boxes.csv", BoxRow, [box for record in records for box in record.boxes])
    _write_rows(out / "tips.csv", TipRow, [tip for record in records for tip in record.tips])
    _write_rows(out / MANIFEST, FrameRow, [record.row for record in records])


def _write_frame(record: Record, additions: Additions, out: Path, name: str) -> Record:
    cells = dict(additions.cells)
    for column in ("image", *_MASK_COLUMNS):
        picture, old = additions.masks.get(column), getattr(record.row, column)
        if picture is None and old in record.made:
            picture = record.made[old]()
        if picture is not None:
            cells[column] = f"{column}/{name}"
            (write_picture if column == "image" else write_labels)(out / cells[column], picture)
        elif old not in (None, "none"):
            cells[column] = os.path.relpath((record.folder / old).resolve(), out.resolve())
    tips = [tip for tip in record.tips if tip not in additions.wrong_tips] + additions.tips
    renamed = {"image": cells["image"]}
    return replace(
        record,
        folder=out,
        row=record.row.model_copy(update=cells),
        boxes=[box.model_copy(update=renamed) for box in (*record.boxes, *additions.boxes)],
        tips=[tip.model_copy(update=renamed) for tip in tips],
        made={},
    )


def _write_rows(path: Path, kind: Any, rows: Iterable[Any]) -> None:
    partial = path.with_suffix(".part")
    with partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, kind.model_fields)
        writer.writeheader()
        writer.writerows(row.model_dump() for row in rows)
    partial.replace(path)


def _sheet(records: list[Record], column: str) -> Image:
    """Labels in colour, unknown pixels in white, and tips as blue dots."""
    tiles = []
    for record in records:
        image = record.image()
        masks = {"instruments": record.instrument_mask, "gauze": record.gauze_mask}
        if column in masks and (mask := masks[column](size_of(image))) is not None:
            tint = np.where(mask[..., None] == IGNORE, 255, _COLOURS[(mask - 1) % len(_COLOURS)])
            image = np.where(mask[..., None] > 0, 0.6 * image + 0.4 * tint, image).astype(np.uint8)
        for tip in (row.tip for row in record.tips if np.isfinite(row.tip).all()):
            cv2.circle(image, tip.astype(int).tolist(), image.shape[1] // 80, (255, 0, 0), -1)
        tiles.append(cv2.resize(image, _TILE, interpolation=cv2.INTER_AREA))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)])
