"""Publishes a recording, or the phantom, as a camera would."""

import threading
import time
from pathlib import Path

import cv2
from rclpy.duration import Duration
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Empty, Float32

from surg_perception.arrays import Image
from surg_perception.errors import FrameError, UserError
from surg_perception.messages.camera_info import is_rectified
from surg_perception.messages.images import Message
from surg_perception.parameters.player import PHANTOM, PlayerSettings
from surg_perception.ros.camera_output import CameraOutput
from surg_perception.ros.insufflator_sim import TRUE_SMOKE_TOPIC
from surg_perception.ros.liveness import PLAYER_TOPIC
from surg_perception.ros.runtime import BaseNode, run_node
from surg_perception.simulation.live_phantom import open_phantom
from surg_perception.sources.opening import open_recording
from surg_perception.sources.recording import RecordedFrame, Recording

_SETTLE_S = 0.5  # lets discovery finish before the first frame, and results follow the last
_USUAL_GAP_S = 0.04
_MAX_GAP_S = 3600.0  # a longer one is a jump of the recorder's clock, not a pause
_MAX_LATENESS_S = 0.1  # a longer delay shifts the schedule, rather than cause a burst of frames


class PlayerNode(BaseNode[PlayerSettings]):
    def __init__(self) -> None:
        super().__init__("player", PlayerSettings)
        cv2.setNumThreads(0)
        self._smoke_level = 0.0
        self._recording = self._open()
        for note in self._recording.notes:
            self.get_logger().info(note)
        self.create_publisher(Empty, PLAYER_TOPIC, 1)  # first, so that no frame can pass for live
        self._output = CameraOutput(self, is_rectified(self._recording.topic))
        self._simulated_time = self.get_parameter("use_sim_time").value
        self._clock_publisher = (
            self.create_publisher(Clock, "/clock", 1) if self._simulated_time else None
        )
        self._sent = self._skipped = 0
        self._last_error: str | None = None
        self._stop = threading.Event()
        self.every(1.0, self._report)
        self._thread = self.start_thread(self._play)

    def close(self) -> None:
        self._stop.set()
        self._thread.join(timeout=1.0)

    def _open(self) -> Recording:
        settings = self.settings
        if not settings.source:
            raise UserError("the parameter source must name a video, a bag, a folder or phantom")
        if settings.source != PHANTOM:
            return open_recording(Path(settings.source), settings.topic, settings.right)
        self.create_subscription(Float32, TRUE_SMOKE_TOPIC, self._on_smoke, 1)
        return open_phantom(settings.phantom_s, lambda: self._smoke_level)

    def _on_smoke(self, message: Message) -> None:
        self._smoke_level = message.data

    def _play(self) -> None:
        while not self._output.images.get_subscription_count() and not self._stop.wait(0.05):
            pass
        self._stop.wait(_SETTLE_S)
        self._play_once()
        while self.settings.loop and not self._stop.is_set():
            self._play_once()
        self._report()
        self._output.images.wait_for_all_acked(Duration(seconds=_SETTLE_S))
        self._stop.wait(_SETTLE_S)
        self.finished = True

    def _play_once(self) -> None:
        due, last_stamp = time.monotonic(), None
        for frame in self._recording.frames():
            try:
                image = frame.decode()
            except FrameError as error:
                self._skipped += 1
                self._last_error = f"skipped a frame: {error}"
                self.get_logger().warning(self._last_error, throttle_duration_sec=5.0)
                continue
            gap = _USUAL_GAP_S if last_stamp is None else frame.stamp - last_stamp
            last_stamp = frame.stamp
            due += (gap if 0 < gap <= _MAX_GAP_S else _USUAL_GAP_S) / self.settings.speed
            due = max(due, time.monotonic() - _MAX_LATENESS_S)
            if self._stop.wait(due - time.monotonic()):
                return
            self._send(frame, image)
        if last_stamp is None:
            raise UserError(f"{self.settings.source} has no frame that can be read")

    def _send(self, frame: RecordedFrame, image: Image) -> None:
        stamp_ns = self.get_clock().now().nanoseconds
        if self._clock_publisher is not None:
            stamp_ns = max(frame.stamp_ns, 0)
            self._clock_publisher.publish(Clock(clock=Time(nanoseconds=stamp_ns).to_msg()))
        self._output.publish(frame, image, stamp_ns)
        self._sent += 1

    def _report(self) -> None:
        values = {
            "sent": self._sent,
            "skipped": self._skipped,
            "frames": self._recording.count or "",
        }
        self.diagnose(self._last_error, values)


def main() -> None:
    run_node(PlayerNode)


if __name__ == "__main__":
    main()
