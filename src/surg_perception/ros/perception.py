"""The perception node: feeds the camera to a `Perceiver`, and publishes its results."""

import threading
import time

import cv2
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from surg_perception.errors import FrameError, UserError
from surg_perception.messages.images import Message
from surg_perception.messages.results import SMOKE, VIEW
from surg_perception.parameters.perception import PerceptionSettings, ThresholdSettings
from surg_perception.perceiver import Perceiver
from surg_perception.result import FrameResult
from surg_perception.ros.arm_outputs import ArmOutput
from surg_perception.ros.frame_input import FrameInput
from surg_perception.ros.gated_output import GatedOutput
from surg_perception.ros.gauze_outputs import GauzeOutputs
from surg_perception.ros.health import Health, Problem
from surg_perception.ros.liveness import Liveness
from surg_perception.ros.pose_outputs import PoseOutputs
from surg_perception.ros.preview_output import PreviewOutput
from surg_perception.ros.result_outputs import ResultOutputs
from surg_perception.ros.runtime import BaseNode, run_node
from surg_perception.view.status import View


class PerceptionNode(BaseNode[PerceptionSettings]):
    """A worker thread runs the model, so the executor can still report if it stalls."""

    def __init__(self) -> None:
        super().__init__("perception", PerceptionSettings, ThresholdSettings.model_fields)
        cv2.setNumThreads(0)  # OpenCV's threads would compete with the network's
        self._perceiver = perceiver = Perceiver(None, **self.settings.model_dump())
        loaded = perceiver.loaded
        self.get_logger().info(
            f"model {perceiver.model.name}, backend {loaded.backend_name} ({loaded.backend_reason})"
        )
        self.set_parameters([Parameter(n, value=v) for n, v in perceiver.thresholds.items()])
        self._initial_thresholds = perceiver.thresholds

        self._processing = threading.Lock()
        self._health = Health()
        self._input = FrameInput(self, self.settings.stereo_tolerance_s)
        self._liveness = Liveness(self, self._input.left.topic)
        self._outputs = ResultOutputs(self, perceiver, self._liveness)
        self._gated = GatedOutput(self, self.settings.stereo_tolerance_s)
        self._preview = PreviewOutput(self)
        self._poses = PoseOutputs(self, self._report) if "instruments" in perceiver.tasks else None
        self._arms = [ArmOutput(self, perceiver.arms, name) for name in self.settings.arms]
        if "gauze" in perceiver.tasks:
            GauzeOutputs(self, perceiver.gauze_history, self._processing)
        self.add_on_set_parameters_callback(self._set_thresholds)
        self.every(0.2, self._check_for_silence)
        self.every(1.0, self._report)
        self._worker = self.start_thread(self._work)

    def close(self) -> None:
        self._input.close()
        self._worker.join(timeout=1.0)
        self._outputs.close()
        self._gated.close()
        self._preview.close()
        self._report()

    def _set_thresholds(self, parameters: list[Parameter]) -> Message:
        given = {p.name: p.value for p in parameters if p.name in ThresholdSettings.model_fields}
        if None in given.values():
            return SetParametersResult(successful=False, reason="a threshold cannot be unset")
        try:
            self._perceiver.set_thresholds(**given)
        except UserError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._report()  # so that every console shows the change at once
        return SetParametersResult(successful=True)

    def _work(self) -> None:
        for message, stamp in self._input.messages():
            self._answer(message, stamp)

    def _answer(self, message: Message, stamp: float) -> None:
        started = time.monotonic()
        try:
            frame = self._input.frame(message, stamp)
            with self._processing:
                result = self._perceiver.process_frame(frame)
        except FrameError as error:
            self._health.malformed += 1
            self._warn(Problem(f"skipped a frame: {error}", is_error=False))
            return
        if result.error:
            self._warn(Problem(f"the model failed: {result.error}", is_error=True))
        if self._poses:
            self._poses.publish(result, message.header)
        self._outputs.publish(result, message.header)
        self._health.note_answer(frame, result, started)
        self._outputs.publish_overlay(result, message.header, frame.image)
        self._preview.publish(frame.image, result, message.header)
        self._gated.publish(frame, result, message.header)

    def _warn(self, problem: Problem) -> None:
        self._health.note_problem(problem)
        self.get_logger().warning(problem.text, throttle_duration_sec=5.0)

    def _is_silent(self, since: float) -> bool:
        return time.monotonic() - since > self.settings.camera_timeout_s

    def _check_for_silence(self) -> None:
        """While no frame is answered, publishes that, so that silence cannot pass for "clear"."""
        self._input.refresh()
        self._liveness.refresh()  # before any frame of a new camera can be taken
        if not self._is_silent(self._health.last_answer):
            return
        view = View.NO_PICTURE if self._is_silent(self._input.last_arrival) else View.UNKNOWN
        self._health.view = view
        self._outputs.publish(FrameResult.empty((0, 0), view), self.header(), (SMOKE, VIEW))
        if self._processing.acquire(blocking=False):
            self._perceiver.idle(time.monotonic() - self._health.last_answer)
            self._processing.release()

    def _report(self) -> None:
        camera, loaded = self._input.left.describe(), self._perceiver.loaded
        problem = self._health.problem(
            camera if self._is_silent(self._input.last_arrival) else None
        )
        values: dict[str, object] = {
            "model": loaded.description.name,
            "backend": loaded.backend_name,
            "backend_reason": loaded.backend_reason,
            "camera": camera,
            "received": self._input.received,
            "dropped": self._input.dropped,
            "target": self._poses.target_id if self._poses else 0,
            "tasks": ",".join(sorted(self._perceiver.tasks)),
            "arms": ",".join(self.settings.arms),
        }
        values |= self._perceiver.thresholds
        values |= {f"initial_{name}": value for name, value in self._initial_thresholds.items()}
        values |= {arm.name: arm.status for arm in self._arms}
        text, is_error = problem or ("; ".join(a.problem for a in self._arms if a.problem), False)
        self.diagnose(text, values | self._health.values(), is_error)


def main() -> None:
    run_node(PerceptionNode)


if __name__ == "__main__":
    main()
