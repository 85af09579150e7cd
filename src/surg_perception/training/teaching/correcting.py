"""Corrections to instrument masks, as polygons.

A corrections file has a row per polygon: `image`, `label` (instrument, background or unknown) and
`outline`, its corners as "x y x y ..." in pixels. A frame's rows are applied in order.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, field_validator
from tqdm import tqdm

from surg_perception.arrays import Mask, size_of
from surg_perception.datasets.manifest import IGNORE, Record, Row, read_rows
from surg_perception.errors import UserError
from surg_perception.training.teaching.writing import Additions, write_dataset

_FRACTION_BITS = 3  # a thin jaw is two or three pixels wide
_MAX_COORDINATE = 1e5


class Correction(Row, frozen=True):
    image: str
    label: Literal["instrument", "background", "unknown"]
    outline: tuple[Annotated[float, Field(ge=-_MAX_COORDINATE, le=_MAX_COORDINATE)], ...]

    @field_validator("outline", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        numbers = text.split()
        if len(numbers) < 6 or len(numbers) % 2 or "," in text:
            raise ValueError('must be three or more corners in pixels, as "x y x y x y"')
        return numbers

    def pixels(self, shape: tuple[int, ...]) -> Mask:
        corners = np.reshape(self.outline, (-1, 2))
        if corners.max() <= 1 or (corners.min(axis=0) > shape[::-1]).any():
            size = f"{shape[1]}x{shape[0]}"
            raise UserError(f"an outline of {self.image} is not in the pixels of its {size} frame")
        inside = np.zeros(shape, np.uint8)
        points = np.rint(corners * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(inside, [points], 1, shift=_FRACTION_BITS)
        return inside.view(bool)


def read_corrections(path: Path, records: Sequence[Record]) -> dict[str, list[Correction]]:
    """By the dataset's `image`. A row may give just the end of that path, if it fits one frame."""
    by_ending = defaultdict(list)
    for record in records:
        parts = Path(record.row.image).parts
        for start in range(len(parts)):
            by_ending[parts[start:]].append(record)
    corrections = defaultdict(list)
    for row in read_rows(path, Correction):
        named = by_ending[Path(row.image).parts]
        if len(named) != 1:
            raise UserError(
                f"{path} names {row.image}, which is the end of {len(named)} frames' paths"
            )
        if named[0].row.instruments is None:
            raise UserError(f"{path} names {row.image}, which has no instrument mask to correct")
        corrections[named[0].row.image].append(row)
    return dict(corrections)


def correct_dataset(
    records: Sequence[Record], corrections: Mapping[str, Sequence[Correction]], out: Path
) -> None:
    def additions(record: Record) -> Additions:
        if not (rows := corrections.get(record.row.image)):
            return Additions()
        mask = record.instrument_mask(size_of(record.image()))
        assert mask is not None
        is_binary = record.row.instruments_kind == "binary"
        return Additions({"instruments": corrected(mask, rows, is_binary)})

    progress = tqdm(records, "correcting", unit="frame", mininterval=2)
    write_dataset(((record, additions(record)) for record in progress), out)


def corrected(mask: Mask, rows: Sequence[Correction], is_binary: bool) -> Mask:
    """A polygon of an instrument joins the one that it overlaps most, or else starts another."""
    result = mask.copy()
    owners = np.where(mask == IGNORE, np.uint8(0), mask)  # outlasts a background polygon
    for row in rows:
        inside = row.pixels(mask.shape)
        if row.label == "instrument":
            result[inside] = owners[inside] = 1 if is_binary else _owner(owners, inside)
        else:
            result[inside] = IGNORE if row.label == "unknown" else 0
    return result


def _owner(owners: Mask, inside: Mask) -> int:
    touched = cv2.dilate(inside.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    overlaps = np.bincount(owners[touched], minlength=2)[1:]
    return int(overlaps.argmax() if overlaps.any() else owners.max()) + 1
