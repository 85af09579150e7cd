"""The labels made on the page: a COCO dataset, beside a file with the clicks behind it."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import Field

from surg_perception.adaptation.outlining import Click
from surg_perception.arrays import Image, Mask, Point, Size, size_of
from surg_perception.camera.encodings import decode_file
from surg_perception.datasets.classes import GAUZE, TIP
from surg_perception.datasets.coco_writing import (
    IMAGES_FOLDER,
    LABELS_FILE,
    CocoLabels,
    Geometry,
    tip_geometry,
)
from surg_perception.datasets.options import OPTIONS_FILE
from surg_perception.errors import UserError, one_line
from surg_perception.files import read_picture, replace_text, require_empty_folder
from surg_perception.parameters.perception import Workspace
from surg_perception.settings import Settings

CLICKS_FILE = "clicks.json"


class RunLengths(Settings):
    """A mask in COCO's compressed form, which keeps holes such as a grasper's windows."""

    size: tuple[int, int]  # height, width
    counts: str

    @classmethod
    def of(cls, mask: Mask) -> "RunLengths":
        return cls.model_validate(coco_mask.encode(np.asfortranarray(mask, np.uint8)))

    def mask(self) -> Mask:
        return np.ascontiguousarray(coco_mask.decode(self.model_dump()), bool)

    def geometry(self) -> Geometry:
        coded = self.model_dump()
        box, area = coco_mask.toBbox(coded).tolist(), int(coco_mask.area(coded))
        return {"segmentation": coded, "bbox": box, "area": area}


class Label(Settings):
    kind: str  # its COCO class: gauze, an instrument's type, or "instrument"
    clicks: tuple[Click, ...]
    outline: RunLengths
    tip: Point | None = None


class Frame(Settings):
    name: Annotated[str, Field(pattern=r"^[^/]+/[^/]+\.jpg$")]
    size: Size
    labels: tuple[Label, ...] = ()
    is_empty: bool = False  # known to show nothing, as against not looked at yet

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels) or self.is_empty


class _Contents(Settings):
    format_version: Literal[1] = 1
    workspace: Workspace
    cases: dict[str, str] = Field(default_factory=dict)  # by the recording's path
    frames: list[Frame] = Field(default_factory=list)
    # Of the dataset's files, before and after the last save, which may have been cut short.
    checksums: list[str] = Field(default_factory=list)


class LabelFolder:
    """Only labelled frames are in the dataset, since `train` takes a bare frame to show nothing."""

    def __init__(self, path: Path, workspace: Workspace) -> None:
        self.path = path
        self._contents = _Contents(workspace=workspace)
        if (file := path / CLICKS_FILE).exists():
            try:
                self._contents = _Contents.model_validate_json(file.read_bytes())
            except ValueError as error:
                raise UserError(f"{file} is damaged: {one_line(error)}") from error
        else:
            require_empty_folder(path)
        if self._contents.workspace == "bench" and workspace != "bench":
            raise UserError(f"{path} holds pictures from a bench: give --workspace bench")
        self._contents = self._contents.model_copy(update={"workspace": workspace})
        self.cases, self.frames = self._contents.cases, self._contents.frames
        self._own_files()

    def picture_path(self, frame: Frame) -> Path:
        return self.path / IMAGES_FOLDER / frame.name

    def picture(self, frame: Frame) -> Image:
        return read_picture(self.picture_path(frame))

    def add(self, name: str, jpeg: bytes) -> None:
        """Call `save` afterwards."""
        frame = Frame(name=name, size=size_of(decode_file(jpeg)))
        self.picture_path(frame).parent.mkdir(parents=True, exist_ok=True)
        self.picture_path(frame).write_bytes(jpeg)
        self.frames.append(frame)

    def replace(self, index: int, frame: Frame) -> None:
        """Saves at once. If that fails, the frame stays as it was."""
        earlier, self.frames[index] = self.frames[index], frame
        try:
            self.save()
        except (UserError, OSError):
            self.frames[index] = earlier
            raise

    def save(self) -> None:
        dataset = self._dataset()
        written = [_checksum(text.encode()) for text in dataset.files().values()]
        self._contents.checksums[:] = [*self._own_files(), *written]
        self.path.mkdir(parents=True, exist_ok=True)
        replace_text(self.path / CLICKS_FILE, self._contents.model_dump_json())
        dataset.write(self.path)

    def _own_files(self) -> list[str]:
        """The checksums of the dataset's files. Refuses to go on if someone else has edited one."""
        checksums = []
        for path in (self.path / name for name in (LABELS_FILE, OPTIONS_FILE)):
            if path.exists():
                checksums.append(_checksum(path.read_bytes()))
                if checksums[-1] not in self._contents.checksums:
                    raise UserError(
                        f"{path} was edited elsewhere, and the page would overwrite that; "
                        f"to learn from it as it is, give --labels {self.path}"
                    )
        return checksums

    def _dataset(self) -> CocoLabels:
        kinds = sorted({label.kind for frame in self.frames for label in frame.labels})
        dataset = CocoLabels("Outlined by SAM 2.1 from clicks.", [GAUZE, TIP, *kinds])
        for frame in self.frames:
            if frame.is_labelled:
                dataset.add(frame.name, frame.size, _shapes(frame))
        return dataset


def _shapes(frame: Frame) -> Iterator[tuple[str, Geometry]]:
    for label in frame.labels:
        yield label.kind, label.outline.geometry()
        if label.tip:
            yield TIP, tip_geometry(label.tip)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
