"""Publishes a V4L2 device, or an RTSP or HTTP stream, and reconnects when it drops."""

import os
import threading
import time
from functools import partial

import cv2

from surg_perception.errors import FrameError, UserError
from surg_perception.parameters.capture import CaptureSettings
from surg_perception.parameters.source import URL_VARIABLE, is_camera, public_name
from surg_perception.ros.camera_output import CameraOutput
from surg_perception.ros.newest import Newest
from surg_perception.ros.runtime import BaseNode, run_node
from surg_perception.sources.capture import CameraLostError, CameraRefusedError, capture_frames
from surg_perception.sources.recording import RecordedFrame, Recording
from surg_perception.sources.stereo import PACKINGS, split

_RETRY_S = 0.5


class CaptureNode(BaseNode[CaptureSettings]):
    """One thread drains the camera, so that no backlog forms; another sends the newest frame."""

    def __init__(self) -> None:
        super().__init__("capture", CaptureSettings)
        cv2.setNumThreads(0)
        if self.get_parameter("use_sim_time").value:
            raise UserError("a live camera cannot follow a simulated clock: leave out use_sim_time")
        source, url = self.settings.source, os.environ.get(URL_VARIABLE, "")
        if not is_camera(source):
            raise UserError("the parameter source must be a V4L2 device, or an RTSP or HTTP URL")
        self._name = public_name(source)
        source = url if public_name(url) == source else source
        self._camera = Recording(partial(capture_frames, source, self.settings), None)
        if self.settings.capture_stereo in PACKINGS:
            self._camera = split(self._camera, self.settings.capture_stereo)
        self._output = CameraOutput(self)
        self._newest: Newest[RecordedFrame] = Newest()
        self._problem: str | None = f"connecting to {self._name}"
        self._connections = self._sent = self._skipped = 0
        self._closed = threading.Event()
        self.every(1.0, self._report)
        self._reader = self.start_thread(self._read)
        self._sender = self.start_thread(self._send)

    def close(self) -> None:
        self._closed.set()
        self._newest.close()
        self._sender.join(timeout=0.5)
        self._reader.join(timeout=0.5)

    def _read(self) -> None:
        while not self._closed.is_set():
            try:
                self._read_until_lost()
            except CameraLostError as error:
                if isinstance(error, CameraRefusedError) and not self._connections:
                    raise UserError(f"camera {self._name}: {error}") from None
                self._set_problem(f"camera {self._name}: {error}; trying again")
                self._closed.wait(_RETRY_S)

    def _read_until_lost(self) -> None:
        for index, frame in enumerate(self._camera.frames()):
            if self._closed.is_set():
                return
            if index == 0:
                self._connections += 1
                self._problem = None
                self.get_logger().info(f"camera {self._name}: connected")
            self._newest.put(frame)

    def _set_problem(self, problem: str) -> None:
        if problem != self._problem and not self._closed.is_set():
            self.get_logger().warning(problem)
        self._problem = problem

    def _send(self) -> None:
        while frame := self._newest.take():
            try:
                image = frame.decode()
            except FrameError as error:
                self._skipped += 1
                self.get_logger().warning(f"skipped a frame: {error}", throttle_duration_sec=5.0)
                continue
            age_ns = time.monotonic_ns() - frame.stamp_ns
            self._output.publish(frame, image, self.get_clock().now().nanoseconds - age_ns)
            self._sent += 1

    def _report(self) -> None:
        values = {
            "source": self._name,
            "connections": self._connections,
            "sent": self._sent,
            "overtaken": self._newest.dropped,
            "skipped": self._skipped,
        }
        self.diagnose(self._problem, values, is_error=True)


def main() -> None:
    run_node(CaptureNode)


if __name__ == "__main__":
    main()
