"""What each action on the labelling page does to the labels, with undo."""

import threading
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from surg_perception.adaptation.labels import Frame, Label, LabelFolder, RunLengths
from surg_perception.adaptation.outlining import Click, corrected_outline, first_outline
from surg_perception.arrays import Image, Mask
from surg_perception.datasets.classes import GAUZE, type_name
from surg_perception.errors import UserError
from surg_perception.perceiver import Perceiver
from surg_perception.settings import Settings
from surg_perception.training.mask_tips import distance_to_edge, read_outline, view_mask
from surg_perception.training.teaching.tools import Outliner

_MAX_LABELS = 30  # in a frame


class Edit(Settings):
    action: Literal["tool", "gauze", "add", "cut", "tip", "type", "delete", "empty", "undo", "redo"]
    frame: str  # by name, so that a tab left from another run cannot edit the wrong one
    label: int | None = Field(None, ge=0)
    x: float = 0
    y: float = 0
    type: str = ""


class Editor:
    def __init__(self, folder: LabelFolder, sam: Outliner, perceiver: Perceiver) -> None:
        self.folder, self._sam, self._perceiver = folder, sam, perceiver
        self.lock = threading.Lock()
        # Each entry is a frame as it was, with its index.
        self.history: dict[str, list[tuple[int, Frame]]] = {"undo": [], "redo": []}

    def prepare(self, index: int) -> None:
        """SAM keeps what it makes of a picture, so that after this a click on it is quick."""
        self._sam.outlines(self.folder.picture(self.folder.frames[index]), inside=[np.zeros(2)])

    def apply(self, edit: Edit) -> int:
        """Saves the result. Returns the index of the frame that changed."""
        with self.lock:
            frames = self.folder.frames
            if edit.action in self.history:
                return self._travel(edit.action)
            index = next((i for i, frame in enumerate(frames) if frame.name == edit.frame), None)
            if index is None:
                raise UserError("that frame is not among these labels: reload the page")
            earlier = frames[index]
            if (edited := self._edited(earlier, edit)) != earlier:
                self.folder.replace(index, edited)
                self.history["undo"].append((index, earlier))
                self.history["redo"].clear()
            return index

    def _travel(self, direction: str) -> int:
        if not self.history[direction]:
            raise UserError(f"there is nothing to {direction}")
        index, frame = self.history[direction][-1]
        present = self.folder.frames[index]
        self.folder.replace(index, frame)
        self.history[direction].pop()
        self.history["redo" if direction == "undo" else "undo"].append((index, present))
        return index

    def _edited(self, frame: Frame, edit: Edit) -> Frame:
        labels = list(frame.labels)
        if edit.action == "empty":
            return frame.model_copy(update={"labels": (), "is_empty": not frame.is_empty})
        if edit.action in ("tool", "gauze"):
            if len(labels) >= _MAX_LABELS:
                raise UserError(f"a frame holds at most {_MAX_LABELS} outlines")
            labels.append(self._new_label(frame, edit))
        elif edit.label is None or edit.label >= len(labels):
            raise UserError("choose an outline first")
        elif changed := self._changed_label(frame, labels[edit.label], edit):
            labels[edit.label] = changed
        else:
            del labels[edit.label]
        if edit.action in ("tool", "gauze", "add"):
            grown = edit.label if edit.action == "add" else len(labels) - 1
            labels = _without_overlaps(labels, grown or 0)
        return frame.model_copy(update={"labels": tuple(labels), "is_empty": False})

    def _new_label(self, frame: Frame, edit: Edit) -> Label:
        kind = GAUZE if edit.action == "gauze" else type_name(edit.type)
        image, click = self.folder.picture(frame), _click(frame, edit)
        mask = first_outline(self._sam, image, click, self._guess(image, click, kind))
        return Label(kind=kind, clicks=(click,), outline=RunLengths.of(mask))

    def _guess(self, image: Image, click: Click, kind: str) -> Mask | None:
        """What the model finds under the click, unless it looks like two tools run together."""
        result = self._perceiver.process(image)
        found = result.instrument_mask
        if kind == GAUZE:
            found = cv2.connectedComponents(result.gauze_mask)[1]
        if not (value := found[click.y, click.x]):
            return None
        guess: Mask = found == value
        is_single = kind == GAUZE or read_outline(guess, distance_to_edge(view_mask(image))).single
        return guess if is_single else None

    def _changed_label(self, frame: Frame, label: Label, edit: Edit) -> Label | None:
        """None if nothing is left of it."""
        if edit.action == "delete":
            return None
        if edit.action in ("tip", "type") and label.kind == GAUZE:
            raise UserError(f"gauze has no {edit.action}")
        if edit.action == "type":
            return label.model_copy(update={"kind": type_name(edit.type)})
        click = _click(frame, edit)
        if edit.action == "tip":
            return label.model_copy(update={"tip": (float(click.x), float(click.y))})
        previous, clicks = label.outline.mask(), (*label.clicks, click)
        if previous[click.y, click.x] == click.inside:
            return label.model_copy(update={"clicks": clicks})  # later clicks must respect it
        mask = corrected_outline(self._sam, self.folder.picture(frame), clicks, previous)
        changes = {"clicks": clicks, "outline": RunLengths.of(mask)}
        return label.model_copy(update=changes) if mask.any() else None


def _without_overlaps(labels: list[Label], grown: int) -> list[Label]:
    """The outline that grew takes pixels only from one that its last click lies in."""
    masks = [label.outline.mask() for label in labels]
    x, y, _ = labels[grown].clicks[-1]
    for index, mask in enumerate(masks):
        if index != grown and mask[y, x]:
            mask &= ~masks[grown]
        elif index != grown:
            masks[grown] &= ~mask
    return [
        label.model_copy(update={"outline": RunLengths.of(mask)})
        for label, mask in zip(labels, masks, strict=True)
        if mask.any()
    ]


def _click(frame: Frame, edit: Edit) -> Click:
    if not (0 <= edit.x < frame.size[0] and 0 <= edit.y < frame.size[1]):
        raise UserError("that point is outside the picture")
    return Click(int(edit.x), int(edit.y), inside=edit.action != "cut")
