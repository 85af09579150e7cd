"""Labels of whole frames, from looking through contact sheets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from surg_perception.datasets.manifest import Record, Row, read_rows
from surg_perception.errors import UserError


class _ScreenedRow(Row, frozen=True):
    image: str
    smoke_grade: int | None = Field(None, ge=0, le=2)
    gauze: Literal["none"] | None = None


def with_screening(records: Sequence[Record], path: Path) -> list[Record]:
    """The records, with the file's labels where they have none of their own."""
    screened = {row.image: row for row in read_rows(path, _ScreenedRow)}
    if unknown := screened.keys() - {record.row.image for record in records}:
        raise UserError(f"{path} names {min(unknown)}, which is not in the dataset")
    return [_filled(r, screened[r.row.image]) if r.row.image in screened else r for r in records]


def _filled(record: Record, seen: _ScreenedRow) -> Record:
    cells: dict[str, object] = {}
    if record.row.smoke is None and (grade := seen.smoke_grade) is not None:
        cells |= {"smoke": grade > 0, "smoke_grade": grade, "smoke_by": "model"}
    if record.row.gauze is None and seen.gauze:
        cells |= {"gauze": seen.gauze, "gauze_by": "model"}
    return replace(record, row=record.row.model_copy(update=cells))
