"""One frame in, one FrameResult out. Knows no ROS and no clock."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask, Size, size_of
from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view, shrink
from surg_perception.camera.freeze import FreezeDetector
from surg_perception.gauze.pieces import GauzePiece, find_gauze
from surg_perception.instruments.instances import Instrument, find_instruments
from surg_perception.model.backends import Backend
from surg_perception.model.bundle import Description
from surg_perception.smoke.reading import NO_READING, Smoke, View, read_scene
from surg_perception.tracking import BoxTracker

Task = Literal["gauze", "instruments", "smoke"]
ALL_TASKS: tuple[Task, ...] = ("gauze", "instruments", "smoke")
_BLANK_SPREAD = 2.0  # grey levels; even a white-out of smoke varies more


@dataclass(frozen=True)
class Frame:
    image: Image
    stamp: float | None = None  # seconds; None for a still, which neither uses nor leaves memory


@dataclass(frozen=True)
class FrameResult:
    """Masks have the frame's size. Unless `view` is OK, empty does not mean absent."""

    view: View
    smoke: Smoke
    gauze: list[GauzePiece]
    gauze_mask: Mask  # 0 or 255
    instruments: list[Instrument]
    instrument_mask: Mask  # 0 or an instrument's label

    @classmethod
    def unknown(cls, size: Size, view: View) -> "FrameResult":
        gauze_mask, instrument_mask = np.zeros((2, *size[::-1]), np.uint8)
        return cls(view, NO_READING, [], gauze_mask, [], instrument_mask)


class Pipeline:
    """For one stream of frames, in order, or for stills."""

    def __init__(
        self, backend: Backend, model: Description, tasks: Collection[Task] = ALL_TASKS
    ) -> None:
        self._backend = backend
        self.model = model
        self._tasks = tasks
        self._field: FieldOfView | None = None
        self._freeze = FreezeDetector()
        self._gauze_tracker = BoxTracker()
        self._instrument_tracker = BoxTracker()

    def process(self, frame: Frame) -> FrameResult:
        size = size_of(frame.image)
        field = self._field_of_view(frame)
        picture = shrink(field.crop(frame.image), self.model.architecture.input_size)
        if cv2.meanStdDev(picture)[1].max() < _BLANK_SPREAD:
            return FrameResult.unknown(size, View.NO_PICTURE)
        outputs = self._backend.infer(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
        if not outputs.are_finite():
            return FrameResult.unknown(size, View.UNKNOWN)
        view, smoke = read_scene(outputs, self.model.thresholds)
        if view is View.NO_PICTURE:
            return FrameResult.unknown(size, view)
        if frame.stamp is not None and self._freeze.is_frozen(picture, frame.stamp):
            return FrameResult.unknown(size, View.FROZEN)

        result = replace(FrameResult.unknown(size, view), smoke=smoke)
        if "gauze" in self._tasks:
            mask, pieces = find_gauze(outputs.masks[1], field, self.model.thresholds)
            result = replace(result, gauze=pieces, gauze_mask=mask)
        if "instruments" in self._tasks:
            mask, instruments = find_instruments(outputs, field, self.model)
            result = replace(result, instruments=instruments, instrument_mask=mask)
        return result if frame.stamp is None else self._tracked(result, frame.stamp)

    def _field_of_view(self, frame: Frame) -> FieldOfView:
        field = find_field_of_view(frame.image)
        if frame.stamp is None:
            return field
        # A crop that flickered would make every tip tremble.
        if self._field is None or not self._field.resembles(field):
            self._field = field
        return self._field

    def _tracked(self, result: FrameResult, stamp: float) -> FrameResult:
        gauze_ids = self._gauze_tracker.identify([piece.box for piece in result.gauze], stamp)
        tool_ids = self._instrument_tracker.identify(
            [tool.box for tool in result.instruments], stamp
        )
        return replace(
            result,
            gauze=[replace(p, track_id=i) for p, i in zip(result.gauze, gauze_ids, strict=True)],
            instruments=[
                replace(t, track_id=i) for t, i in zip(result.instruments, tool_ids, strict=True)
            ],
        )
