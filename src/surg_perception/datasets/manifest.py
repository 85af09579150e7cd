"""A dataset folder: frames.csv, and optionally boxes.csv and tips.csv. Empty means unknown."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from surg_perception.arrays import Floats, Image, Mask, Size, size_of
from surg_perception.datasets.masks import are_black_and_white, read_binary, read_classes
from surg_perception.errors import UserError, one_line
from surg_perception.files import read_lines, read_picture

Split = Literal["train", "val", "test"]
IGNORE = 255
NOT_AN_INSTRUMENT = "specimen_bag"
CLASSES_FILE = "classes.txt"
PARTS = ("background", "shaft", "jaws")


class Row(BaseModel, frozen=True, allow_inf_nan=False, extra="ignore"):
    """A line of a CSV file."""


class _ImageRow(Row, frozen=True):
    image: str


class FrameRow(_ImageRow, frozen=True):
    source: str
    case: str
    split: Split
    instruments: str | None = None
    instruments_kind: Literal["instances", "binary"] = "binary"
    instruments_by: str = "unknown"
    tips_complete: bool = False  # tips.csv has every tip that the picture shows
    parts: str | None = None
    scene: str | None = None
    gauze: str | None = None
    gauze_by: str = "unknown"
    smoke: bool | None = None
    smoke_grade: Annotated[int, Field(ge=0, le=2)] | None = None
    smoke_by: str = "unknown"
    view: Literal["ok", "obstructed", "no_picture", "out_of_body"] | None = None


class BoxRow(_ImageRow, frozen=True):
    """A box round an instrument's head."""

    type: str
    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def window(self) -> tuple[slice, slice]:
        x0, y0, x1, y1 = (max(0, round(edge)) for edge in (self.x0, self.y0, self.x1, self.y1))
        return slice(y0, y1), slice(x0, x1)

    def holds(self, point: Floats, slack: float = 0) -> bool:
        x, y = map(float, point)
        return self.x0 - slack <= x <= self.x1 + slack and self.y0 - slack <= y <= self.y1 + slack


class TipRow(_ImageRow, frozen=True):
    """A tip. With its hinge, the key points of a needle driver."""

    jaw_a_x: float | None = None
    jaw_a_y: float | None = None
    jaw_b_x: float | None = None
    jaw_b_y: float | None = None
    hinge_x: float | None = None
    hinge_y: float | None = None
    from_outline: bool = False  # read off a model's outline, and so no better than that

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
    # Readers for the pictures and masks in `row` that are computed, not read straight from a file.
    made: Mapping[str, Callable[[], Image]] = field(default_factory=dict)
    scene_classes: tuple[str, ...] = ()

    def require_files(self) -> None:
        row = self.row
        for name in (row.image, row.instruments, row.gauze, row.scene, row.parts):
            if name not in (None, "none", *self.made) and not (self.folder / str(name)).is_file():
                raise UserError(f"{self.folder / str(name)} is missing")

    def image(self) -> Image:
        return self._read(self.row.image, cv2.IMREAD_COLOR)

    def instrument_mask(self, size: Size) -> Mask | None:
        return self._mask(self.row.instruments, size) if self.row.instruments else None

    def gauze_mask(self, size: Size) -> Mask | None:
        return self._mask(self.row.gauze, size) if self.row.gauze else None

    def scene_mask(self, size: Size) -> Mask | None:
        if not (name := self.row.scene or self.row.parts):
            return None
        mask = self._mask(name, size)
        if mask[mask != IGNORE].max(initial=0) >= len(self.scene_classes):
            raise UserError(f"{name} has a value past the {len(self.scene_classes)} classes")
        return mask

    def _read(self, name: str, flags: int) -> Image:
        return self.made[name]() if name in self.made else read_picture(self.folder / name, flags)

    def _mask(self, name: str, size: Size) -> Mask:
        if name == "none":
            return np.zeros(size[::-1], np.uint8)
        mask = self._read(name, cv2.IMREAD_UNCHANGED)
        if mask.shape[2:] == (3,) and mask.dtype == np.uint8:  # as OpenCV reads a palette
            mask = read_classes(self.folder / name)
        if mask.ndim != 2 or mask.dtype != np.uint8:
            raise UserError(f"{name}: a mask must be an 8-bit grey picture")
        if size_of(mask) != size:
            raise UserError(f"{name} has size {size_of(mask)}, but its image has size {size}")
        return mask


_RowType = TypeVar("_RowType", bound=Row)
_ImageRowType = TypeVar("_ImageRowType", bound=_ImageRow)


def read_manifest(folder: Path) -> list[Record]:
    frames = list(read_rows(folder / "frames.csv", FrameRow))
    images = {row.image for row in frames}
    boxes = _by_image(folder / "boxes.csv", BoxRow, images)
    tips = _by_image(folder / "tips.csv", TipRow, images)
    named = tuple(read_lines(folder / CLASSES_FILE)) if any(row.scene for row in frames) else ()
    binary = _black_and_white_masks(folder, frames)
    records = []
    for row in frames:
        names = binary.intersection((row.instruments, row.gauze))
        made = {name: partial(read_binary, folder / name) for name in names}
        if row.instruments in names:
            row = row.model_copy(update={"instruments_kind": "binary"})
        classes = _classes(row, named)
        records.append(Record(folder, row, boxes[row.image], tips[row.image], made, classes))
    return records


def _black_and_white_masks(folder: Path, frames: list[FrameRow]) -> set[str]:
    """One mask of 0 and 255 may be all "ignore", so each source's masks are judged together."""
    groups = defaultdict(list)
    for row in frames:
        for task, name in (("instruments", row.instruments), ("gauze", row.gauze)):
            if name and name != "none":
                if not (folder / name).is_file():
                    raise UserError(f"{folder / name} is missing")
                groups[row.source, task].append(name)
    return {
        name
        for names in groups.values()
        if are_black_and_white([folder / name for name in names])
        for name in names
    }


def _classes(row: FrameRow, named: tuple[str, ...]) -> tuple[str, ...]:
    return named if row.scene else PARTS if row.parts else ()


def read_rows(path: Path, kind: type[_RowType]) -> Iterator[_RowType]:
    """As spreadsheets save them: with commas, semicolons or tabs, and padded with empty cells."""
    lines = [line for line in read_lines(path) if not line.startswith("sep=")]
    try:
        delimiter = csv.Sniffer().sniff("".join(lines[:1]), ",;\t").delimiter
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        columns = ["_".join(name.lower().split()) for name in next(reader)]
        for name in set(columns) - set(kind.model_fields):  # users' own columns are left alone
            if kind is not TipRow and (
                meant := get_close_matches(name, kind.model_fields, 1, 0.75)
            ):
                raise UserError(f"{path}: there is no column {name}; did you mean {meant[0]}?")
        for cells in reader:
            if any(map(str.strip, cells[len(columns) :])):
                raise UserError(
                    f"{path}, row {reader.line_num}: more cells than columns; "
                    f"put quotes round a cell that holds {delimiter!r}"
                )
            named = zip(columns, map(str.strip, cells), strict=False)
            if fields := {name: _cell(name, cell) for name, cell in named if cell}:
                yield kind.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path}, row {reader.line_num}: {one_line(error)}") from error
    except csv.Error as error:
        raise UserError(f"{path}: its first line must name the columns") from error


def _cell(column: str, text: str) -> str:
    """Undoes what Windows and spreadsheets do: backslashes, decimal commas, capitals and ".0"."""
    if column in ("split", "view", "instruments_kind", "smoke", "smoke_grade"):
        return re.sub(r"[.,]0+$", "", text.lower())
    return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text.replace("\\", "/"))


def _by_image(
    path: Path, kind: type[_ImageRowType], images: set[str]
) -> dict[str, list[_ImageRowType]]:
    rows: dict[str, list[_ImageRowType]] = defaultdict(list)
    for row in read_rows(path, kind) if path.exists() else ():
        if row.image not in images:
            raise UserError(f"{path} names {row.image}, which is not in frames.csv")
        rows[row.image].append(row)
    return rows


def refuse_leaks(records: list[Record]) -> None:
    for column in ("case", "image"):
        splits: dict[str, str] = {}
        for row in (record.row for record in records):
            name = getattr(row, column)
            if splits.setdefault(name, row.split) != row.split:
                raise UserError(f"{column} {name} is in both {splits[name]} and {row.split}")
