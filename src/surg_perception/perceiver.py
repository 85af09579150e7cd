"""The one core: a frame in, a `FrameResult` out. It knows no ROS and reads no clock."""

import copy
import logging
import math
import numbers
from dataclasses import replace
from functools import partial
from pathlib import Path

from surg_perception.arrays import Floats, Image, Mask, size_of
from surg_perception.camera.clock import StreamClock
from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view
from surg_perception.camera.frame import Frame, RightView, as_bgr
from surg_perception.camera.rig import Rig
from surg_perception.errors import ArgumentError, FrameError, UserError, one_line
from surg_perception.gauze.pieces import find_gauze
from surg_perception.gauze.tracking import GauzeTracker
from surg_perception.instruments.close_up import refine_small
from surg_perception.instruments.geometry import geometry_of
from surg_perception.instruments.instances import find_instruments
from surg_perception.instruments.instrument import Instrument
from surg_perception.instruments.pose import with_pose
from surg_perception.instruments.tracking import InstrumentTracker
from surg_perception.instruments.trocar import Trocars
from surg_perception.model.bundle import Description
from surg_perception.model.decoding import empty_mask, scene_mask
from surg_perception.model.loading import LoadedModel, load_model
from surg_perception.model.outputs import Analysis, Outputs
from surg_perception.parameters.files import read_settings, validated
from surg_perception.parameters.perception import PerceptionSettings, ThresholdSettings
from surg_perception.result import FrameResult
from surg_perception.robot.arms import Arms
from surg_perception.smoke.meter import SmokeMeter
from surg_perception.smoke.reading import NO_READING
from surg_perception.view.classification import (
    ViewFilter,
    is_blank,
    is_out_of_body,
    view_probabilities,
)
from surg_perception.view.freeze import FreezeDetector
from surg_perception.view.privacy import PrivacyGate
from surg_perception.view.status import View

_LOGGER = logging.getLogger(__name__)
_FIELD_PERIOD_S = 0.19  # black borders seldom move, and finding them costs 0.3 ms
_NAMES_IN_BUNDLE = {"tip_score": "tip", "type_score": "type"}


def _require_finite(outputs: Outputs) -> None:
    if not outputs.are_finite():
        raise FloatingPointError("its output is not finite")


class _Stream:
    """All that is remembered from frame to frame. A still gets one of its own."""

    def __init__(self, model: Description) -> None:
        self.clock = StreamClock()
        self.field: FieldOfView | None = None
        self._field_time = -math.inf
        self.view = ViewFilter(model.thresholds.unusable_view)
        self.freeze = FreezeDetector()
        self.privacy = PrivacyGate()
        self.smoke = SmokeMeter(model.thresholds)
        self.instruments = InstrumentTracker()
        self.trocars = Trocars()
        self.gauze = GauzeTracker()

    def field_of_view(self, image: Image, crop: tuple[int, ...], time: float) -> FieldOfView:
        """Changes only if the borders clearly move: a crop that flickered would shake tips."""
        size = size_of(image)
        is_recent = 0 <= time - self._field_time < _FIELD_PERIOD_S
        if self.field is not None and self.field.frame_size == size and is_recent:
            return self.field
        x0, y0, x1, y1 = crop or (0, 0, *size)
        if x1 > size[0] or y1 > size[1]:
            raise FrameError(f"crop {list(crop)} lies outside the {size[0]}x{size[1]} frame")
        left, top, right, bottom = find_field_of_view(image[y0:y1, x0:x1]).box
        field = FieldOfView((x0 + left, y0 + top, x0 + right, y0 + bottom), size)
        if self.field is None or not self.field.resembles(field):
            self.field = field
        self._field_time = time
        return self.field


class Perceiver:
    """Finds gauze, instruments, tips, poses and smoke in one camera's frames.

    `parameters` are those of the perception node (docs/parameters.md). They win over
    `params_file`, a ROS parameter file. `loaded` is a model that is open already, in place of the
    parameters `model` and `backend`. Use a perceiver from one thread at a time.
    """

    def __init__(
        self,
        params_file: Path | str | None = None,
        *,
        loaded: LoadedModel | None = None,
        **parameters: object,
    ) -> None:
        self.settings = read_settings("perception", PerceptionSettings, params_file, parameters)
        try:
            self._rigs = {named: Rig(self.settings, named) for named in (False, True)}
        except OSError as error:
            raise UserError(one_line(error)) from error
        self.arms = Arms(self.settings)
        self.loaded = loaded or load_model(self.settings.model, self.settings.backend)
        self.model = self.loaded.description
        self.tasks = set(self.settings.tasks) & set(self.model.tasks)
        self.set_thresholds(**self.settings.model_dump(include=set(ThresholdSettings.model_fields)))
        self._stream = _Stream(self.model)
        self._logged_failures: set[type] = set()

    @property
    def thresholds(self) -> dict[str, float]:
        """The detection thresholds in use, by their parameters' names."""
        return {
            name: getattr(self.model.thresholds, _NAMES_IN_BUNDLE.get(name, name))
            for name in ThresholdSettings.model_fields
        }

    def set_thresholds(self, **thresholds: object) -> None:
        """Change detection thresholds, such as `gauze_score=0.6`, from the next frame on."""
        given = validated(ThresholdSettings, thresholds).model_dump(exclude_none=True)
        update = {_NAMES_IN_BUNDLE.get(name, name): value for name, value in given.items()}
        changed = self.model.thresholds.model_copy(update=update)
        self.model = self.model.model_copy(update={"thresholds": changed})

    @property
    def gauze_history(self) -> GauzeTracker:
        """Where each piece of gauze in this stream was last seen."""
        return self._stream.gauze

    def fresh(self) -> "Perceiver":
        """A perceiver for another stream, which shares this one's model and parameters."""
        other = copy.copy(self)
        other._stream = _Stream(self.model)
        other.arms = Arms(self.settings)
        return other

    def process(
        self, image: Image, stamp: float | None = None, right: Image | None = None
    ) -> FrameResult:
        """The results for a uint8 BGR, BGRA or grey picture, of shape (height, width[, channels]).

        `stamp` is the frame's time in seconds. Without one it is a still, which neither uses nor
        leaves any memory. `right` is the right camera's picture of the same moment.
        """
        if stamp is not None and not (isinstance(stamp, numbers.Real) and math.isfinite(stamp)):
            raise ArgumentError(f"stamp must be a finite number of seconds, not {stamp!r:.40}")
        frame = Frame(as_bgr(image), None if stamp is None else float(stamp))
        if right is not None:
            right_bgr = as_bgr(right, "right")
            frame = replace(frame, right_views=[RightView(lambda: right_bgr)])
        return self.process_frame(frame)

    def process_frame(self, frame: Frame) -> FrameResult:
        """`process`, for a BGR frame that brings its own calibration and right camera's stamps.

        Raises FrameError if the parameter `crop` does not fit it.
        """
        stream = _Stream(self.model) if frame.stamp is None else self._stream
        time = stream.clock.advance(frame.stamp or 0.0)
        field = stream.field_of_view(frame.image, self.settings.crop, time)
        stream.gauze.expire(time)
        try:
            return self._add_arms(self._perceive(frame, field, stream, time), frame)
        except Exception as error:  # any failure, such as a GPU's, must become an unknown view
            if type(error) not in self._logged_failures:
                self._logged_failures.add(type(error))
                _LOGGER.exception("the model failed")
            result = self._without_picture(frame, stream, time, View.UNKNOWN)
            return replace(result, error=one_line(error))

    def idle(self, seconds: float) -> None:
        """Say that no frame has come for so long, so that no gauze counts as still in view."""
        if (time := self._stream.clock.time) is not None:
            self._stream.gauze.expire(time + seconds)

    @property
    def hides_pictures(self) -> bool:
        """Whether pictures must pass the privacy gate."""
        return self.settings.workspace == "patient" and self.settings.blank_out_of_body

    def _without_picture(
        self, frame: Frame, stream: _Stream, time: float, view: View
    ) -> FrameResult:
        stream.privacy.shut(time)
        result = FrameResult.empty(size_of(frame.image), view)
        return replace(result, picture_allowed=not self.hides_pictures)

    def _perceive(
        self, frame: Frame, field: FieldOfView, stream: _Stream, time: float
    ) -> FrameResult:
        is_still = frame.stamp is None
        analysis = self.loaded.backend.analyse(frame.image, field)
        picture, outputs = analysis.picture, analysis.outputs
        if is_blank(picture):
            return self._without_picture(frame, stream, time, View.NO_PICTURE)
        _require_finite(outputs)
        probabilities = view_probabilities(outputs.view, self.settings.workspace)
        view = stream.view.update(probabilities, time)
        if view is View.NO_PICTURE:
            return self._without_picture(frame, stream, time, view)

        smoke = NO_READING
        if "smoke" in self.model.tasks:
            smoke = stream.smoke.update(outputs, picture, view, None if is_still else time)
        if view is View.OBSTRUCTED and smoke.valid:
            view = View.OK  # smoke that hides everything must still be evacuated
        result = self._detect(analysis, field, view, stream.instruments.recent_cells(time))
        if self._takes_close_ups(outputs):
            look = partial(self._look_closer, frame.image)
            tools = refine_small(result.instruments, result.instrument_mask, field, look)
            result = replace(result, instruments=tools)
        if not is_still and stream.freeze.update(
            frame.image,
            picture,
            field,
            [tool.tip for tool in result.instruments if tool.tip],
            time,
            in_body=self.settings.workspace == "patient" and view is not View.OUT_OF_BODY,
            in_smoke=smoke.seen,
        ):
            return self._without_picture(frame, stream, time, View.FROZEN)

        allowed = not self.hides_pictures or stream.privacy.update(
            picture, view, probabilities, smoke.seen, time
        )
        smoke = smoke if "smoke" in self.tasks else NO_READING
        result = replace(result, smoke=smoke, picture_allowed=allowed)
        if not is_still and view.allows_detections:
            result = self._track(result, stream, time, picture, field)
        return self._add_poses(result, frame, stream, time)

    def _detect(
        self, analysis: Analysis, field: FieldOfView, view: View, tracked: list[Floats]
    ) -> FrameResult:
        outputs = analysis.outputs
        tasks = self.tasks if view.allows_detections else set()
        gauze_mask, pieces = (
            find_gauze(outputs.gauze_logits, field, self.model.thresholds)
            if "gauze" in tasks
            else (empty_mask(field), [])
        )
        instrument_mask, tools = (
            find_instruments(outputs, field, self.model, tracked)
            if "instruments" in tasks
            else (empty_mask(field), [])
        )
        scene = scene_mask(outputs.scene_logits, field) if "scene" in tasks else None
        return FrameResult(view, NO_READING, pieces, gauze_mask, tools, instrument_mask, (), scene)

    def _takes_close_ups(self, outputs: Outputs) -> bool:
        """In a body they gain little, and an adapted model would not know its rig in one."""
        if not self.settings.close_ups or self.model.architecture.expert:
            return False
        return is_out_of_body(view_probabilities(outputs.view, "patient"))

    def _look_closer(self, image: Image, window: FieldOfView) -> tuple[Mask, list[Instrument]]:
        outputs = self.loaded.backend.analyse(image, window).outputs
        _require_finite(outputs)
        return find_instruments(outputs, window, self.model)

    def _track(
        self, result: FrameResult, stream: _Stream, time: float, picture: Image, field: FieldOfView
    ) -> FrameResult:
        tools, predicted = stream.instruments.follow(result.instruments, time, picture, field)
        pieces = result.gauze
        if pieces:
            tips = [tool.tip for tool in tools if tool.tip]
            pieces = stream.gauze.follow(pieces, tips, time, result.visible(picture), field)
        return replace(result, gauze=pieces, instruments=tools, predicted=predicted)

    def _add_arms(self, result: FrameResult, frame: Frame) -> FrameResult:
        if frame.stamp is None or not self.settings.arms:
            return result
        tools, predicted = result.instruments, result.predicted
        self.arms.update(tools, predicted, frame, self._rigs[frame.named_rectified])
        tools, predicted = self.arms.named(tools), self.arms.named(predicted)
        return replace(result, instruments=tools, predicted=predicted, arms=self.arms.tips())

    def _add_poses(
        self, result: FrameResult, frame: Frame, stream: _Stream, time: float
    ) -> FrameResult:
        if not result.instruments:
            return result
        geometry = geometry_of(frame, self._rigs[frame.named_rectified])
        tools = [
            with_pose(
                tool,
                frame.image,
                result.instrument_mask,
                geometry,
                self.settings,
                stream.trocars.of(tool.track_id, time),
            )
            for tool in result.instruments
        ]
        return replace(result, instruments=tools)
