"""dataset.yaml: the options that a dataset's own files cannot express."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field

from surg_perception.datasets.manifest import Split
from surg_perception.errors import UserError, one_line
from surg_perception.settings import Settings

OPTIONS_FILE = "dataset.yaml"


class DatasetOptions(Settings):
    masks: Literal["instruments", "gauze", "scene"] | None = None  # what masks/ holds
    instrument_classes: tuple[str, ...] = ()
    ignore_classes: tuple[str, ...] = ()
    splits: dict[str, Split] = Field(default_factory=dict)  # by the name of a COCO subset
    cadis_task: int = Field(2, ge=1, le=3)
    skip: str | None = None  # a file that lists frames to leave out


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path}: {one_line(error)}") from error


def read_options(folder: Path) -> DatasetOptions:
    path = folder / OPTIONS_FILE
    fields = (path.exists() and read_yaml(path)) or {}
    if isinstance(fields, dict) and "names" in fields:  # it is also a YOLO set's description
        fields = {key: fields[key] for key in fields.keys() & DatasetOptions.model_fields}
    try:
        return DatasetOptions.model_validate(fields)
    except ValueError as error:
        raise UserError(f"{path}: {one_line(error)}") from error
