"""Which labelled frames are learnt and which are held out, and what the adapted model will know."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask, size_of
from surg_perception.datasets.manifest import IGNORE, NOT_AN_INSTRUMENT, Record
from surg_perception.errors import UserError
from surg_perception.model.bundle import Bundle, Description, Expert
from surg_perception.training.plan import plan_run
from surg_perception.training.recipe import Recipe

MIN_FRAMES = 3
MAX_FRAMES = 200  # a few minutes cannot make use of more
_MAX_HELD_OUT = 24
_COPY_NOISE = 12  # grey levels by which resizing and JPEG may change a pixel of a thumbnail
_Item = TypeVar("_Item")
_Head = Literal["instruments", "gauze", "types"]


@dataclass(frozen=True)
class Plan:
    description: Description
    learnt: list[Record]
    held_out: list[Record]
    # Frames that are held out of the train split are learnt too, once they have been scored.
    learns_held_out: bool


def require_adaptable(start: Bundle) -> None:
    architecture = start.description.architecture
    if architecture.expert:
        raise UserError(
            f"{start.folder} is adapted already. To teach it more, repeat the command that made "
            "it, with the same --out and any new recordings: its labels open again. "
            "With --labels, put the old labels and the new in one dataset"
        )
    if architecture.method != "ours" or architecture.foundation or architecture.probe:
        raise UserError(f"{start.folder} is a teacher or a paper's network; use `train` for those")


def plan_adaptation(dataset: Sequence[Record], start: Bundle, name: str) -> Plan:
    require_adaptable(start)
    train = _with_masks(dataset, "train", MAX_FRAMES)
    # A head is taught only if some frame shows its object: unlearning false gauze from frames
    # without any real gauze also halves the real pieces found.
    shown = [objects_shown(record) for record in train]
    heads = {head for each in shown for head in each}
    if any(box.type != NOT_AN_INSTRUMENT for record in train for box in record.boxes):
        heads.add("types")
    showing = [record for record, each in zip(train, shown, strict=True) if each]
    held_out = _with_masks(dataset, "val", _MAX_HELD_OUT) or _with_masks(
        dataset, "test", _MAX_HELD_OUT
    )
    if len(showing) < (needed := 1 if held_out else MIN_FRAMES):
        raise UserError(
            f"adapting needs at least {needed} training frame(s) with an instrument or gauze "
            f"outlined, and there are {len(showing)}"
        )
    learnt = train
    if learns_held_out := not held_out:
        held_out = evenly(showing, min(round(len(showing) / 3), _MAX_HELD_OUT))
        learnt = [record for record in train if not any(record is each for each in held_out)]
    _, description = plan_run(train, Recipe(), name, None, start)
    known = len(start.description.instrument_types)
    expert = Expert(heads=tuple(sorted(heads)), base_types=known, prototypes=1)
    architecture = description.architecture.model_copy(update={"expert": expert})
    tasks = sorted({*start.description.tasks, *heads} - {"types"})
    changes = {"architecture": architecture, "tasks": tuple(tasks)}
    changes["scene_classes"] = start.description.scene_classes
    return Plan(description.model_copy(update=changes), learnt, held_out, learns_held_out)


def without_copies(images: Sequence[Image], held_out: Sequence[Record]) -> list[Image]:
    """The held-out frames usually come from the recordings, and must not be learnt from there."""
    held = np.array([_thumbnail(record.image()) for record in held_out], int)
    return [
        image
        for image in images
        if abs(held - _thumbnail(image)).max((1, 2, 3)).min() > _COPY_NOISE
    ]


def _thumbnail(image: Image) -> Image:
    return cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA)


def evenly(items: Sequence[_Item], count: int) -> list[_Item]:
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _with_masks(dataset: Sequence[Record], split: str, limit: int) -> list[Record]:
    return evenly(
        [
            record
            for record in dataset
            if record.row.split == split
            and (record.row.instruments or record.row.gauze not in (None, "none"))
            and record.row.view not in ("obstructed", "no_picture")
        ],
        limit,
    )


def objects_shown(record: Record) -> set[_Head]:
    size = size_of(record.image())
    masks: dict[_Head, Mask | None] = {
        "instruments": record.instrument_mask(size),
        "gauze": record.gauze_mask(size),
    }
    return {
        head
        for head, mask in masks.items()
        if mask is not None and ((mask > 0) & (mask != IGNORE)).any()
    }
