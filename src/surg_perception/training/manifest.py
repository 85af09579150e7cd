"""A dataset folder: frames.csv, and optionally boxes.csv and tips.csv. Empty means unknown."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from surg_perception.arrays import Floats, Image, Mask, Size, size_of
from surg_perception.errors import UserError, one_line
from surg_perception.files import read_picture

Split = Literal["train", "val", "test"]
IGNORE = 255
NOT_AN_INSTRUMENT = "specimen_bag"


class _Row(BaseModel, frozen=True, allow_inf_nan=False, extra="forbid"):
    image: str


class FrameRow(_Row, frozen=True):
    source: str
    case: str
    split: Split
    instruments: str | None = None
    instruments_kind: Literal["instances", "binary"] = "binary"
    instruments_by: str = "unknown"
    parts: str | None = None
    gauze: str | None = None
    gauze_by: str = "unknown"
    smoke: bool | None = None
    smoke_grade: Annotated[int, Field(ge=0, le=2)] | None = None
    smoke_by: str = "unknown"
    view: Literal["ok", "obstructed", "no_picture", "out_of_body"] | None = None


class BoxRow(_Row, frozen=True):
    """A box round an instrument's head."""

    type: str
    x0: float
    y0: float
    x1: float
    y1: float


class TipRow(_Row, frozen=True, extra="ignore"):
    """Key points of a needle driver."""

    jaw_a_x: float | None = None
    jaw_a_y: float | None = None
    jaw_b_x: float | None = None
    jaw_b_y: float | None = None
    hinge_x: float | None = None
    hinge_y: float | None = None

    @property
    def head(self) -> Floats:
        """(3, 2): the two jaw tips and the hinge, with NaN for what is unknown."""
        values = self.jaw_a_x, self.jaw_a_y, self.jaw_b_x, self.jaw_b_y, self.hinge_x, self.hinge_y
        return np.array(values, float).reshape(3, 2)

    @property
    def tip(self) -> Floats:
        middle: Floats = self.head[:2].mean(axis=0)
        return middle


@dataclass(frozen=True)
class Record:
    """One frame and all that is known about it."""

    folder: Path
    row: FrameRow
    boxes: list[BoxRow]
    tips: list[TipRow]

    def image(self) -> Image:
        return read_picture(self.folder / self.row.image)

    def instrument_mask(self, size: Size) -> Mask | None:
        return self._mask(self.row.instruments, size) if self.row.instruments else None

    def gauze_mask(self, size: Size) -> Mask | None:
        if self.row.gauze == "none":
            return np.zeros(size[::-1], np.uint8)
        return self._mask(self.row.gauze, size) if self.row.gauze else None

    def _mask(self, name: str, size: Size) -> Mask:
        mask = read_picture(self.folder / name, cv2.IMREAD_UNCHANGED)
        if mask.ndim != 2 or mask.dtype != np.uint8:
            raise UserError(f"{name}: a mask must be an 8-bit grey picture")
        if size_of(mask) != size:
            raise UserError(f"{name} has size {size_of(mask)}, but its image has size {size}")
        return mask


_RowType = TypeVar("_RowType", bound=_Row)


def read_dataset(folder: Path) -> list[Record]:
    frames = list(_read_rows(folder / "frames.csv", FrameRow))
    _refuse_leaks(frames)
    images = {row.image for row in frames}
    boxes = _by_image(folder / "boxes.csv", BoxRow, images)
    tips = _by_image(folder / "tips.csv", TipRow, images)
    return [Record(folder, row, boxes[row.image], tips[row.image]) for row in frames]


def _read_rows(path: Path, kind: type[_RowType]) -> Iterator[_RowType]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True)
            columns = [name.strip().lower() for name in next(reader, [])]
            if "image" not in columns:
                raise UserError(f"{path}: line 1 must name the columns, with commas between them")
            for cells in reader:
                named = zip(columns, map(str.strip, cells), strict=False)
                if fields := {name: cell for name, cell in named if cell}:
                    yield kind.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path}, line {reader.line_num}: {one_line(error)}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is not CSV in UTF-8: {one_line(error)}") from error


def _by_image(path: Path, kind: type[_RowType], images: set[str]) -> dict[str, list[_RowType]]:
    rows: dict[str, list[_RowType]] = defaultdict(list)
    for row in _read_rows(path, kind) if path.exists() else ():
        if row.image not in images:
            raise UserError(f"{path} names {row.image}, which is not in frames.csv")
        rows[row.image].append(row)
    return rows


def _refuse_leaks(frames: list[FrameRow]) -> None:
    for column in ("case", "image"):
        splits: dict[str, str] = {}
        for row in frames:
            name = getattr(row, column)
            if splits.setdefault(name, row.split) != row.split:
                raise UserError(f"{column} {name} is in both {splits[name]} and {row.split}")
