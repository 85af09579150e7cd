"""The perception node: a camera in, every result out."""

import statistics
import threading
import time
from collections import deque
from pathlib import Path

import cv2

from surg_perception.arrays import Image, size_of
from surg_perception.drawing.overlay import draw_overlay
from surg_perception.errors import FrameError, one_line
from surg_perception.messages.images import Message, decode_image, image_fields, seconds
from surg_perception.messages.results import SMOKE, TOPICS, VIEW, Context, Topic
from surg_perception.model.backends import open_backend
from surg_perception.model.bundle import load_bundle
from surg_perception.pipeline import Frame, FrameResult, Pipeline
from surg_perception.ros.camera_input import CameraInput
from surg_perception.ros.newest import Newest
from surg_perception.ros.runtime import BaseNode, make, run_node
from surg_perception.ros.settings import PerceptionSettings
from surg_perception.smoke.reading import View

_IMAGE = "sensor_msgs/msg/Image"
_RECENT_S = 3.0  # how far back /diagnostics looks


class PerceptionNode(BaseNode[PerceptionSettings]):
    def __init__(self) -> None:
        super().__init__("perception", PerceptionSettings)
        settings = self.settings
        cv2.setNumThreads(0)  # the network's threads have the cores
        bundle = load_bundle(Path(settings.model) if settings.model else None)
        self._model = bundle.description.name
        self._backend = open_backend(bundle, settings.backend)
        self.get_logger().info(
            f"model {self._model}, backend {self._backend.name} ({self._backend.why})"
        )
        self._pipeline = Pipeline(self._backend.backend, bundle.description, settings.tasks)
        self._outputs = {
            topic: self.publisher(topic.type, topic.name)
            for topic in TOPICS
            if topic.task in (None, *settings.tasks)
        }
        self._overlay = self.publisher(_IMAGE, "overlay")

        self._inbox: Newest[tuple[Message, float]] = Newest()
        self._received = self._answered = self._malformed = 0
        self._last_frame = self._last_answer = time.monotonic()
        self._last_stamp, self._stream_time = 0.0, 0.0
        self._timings: deque[tuple[float, float]] = deque(maxlen=200)  # when, and how long
        self._trouble = "", -_RECENT_S, False  # what, when, and whether it is grave
        self._view = View.NO_PICTURE
        self._camera = CameraInput(self, "image_raw", self._on_frame)
        self.every(0.2, self._watch)
        self.every(1.0, self._report)
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def close(self) -> None:
        self._inbox.close()
        self._worker.join(timeout=1.0)
        self._report()

    def _on_frame(self, message: Message) -> None:
        now = time.monotonic()
        stamp = seconds(message.header.stamp)
        # Some drivers never set the stamp; tracks must age all the same.
        stuck = stamp == self._last_stamp
        self._stream_time = self._stream_time + now - self._last_frame if stuck else stamp
        self._last_stamp, self._last_frame = stamp, now
        self._received += 1
        self._inbox.put((message, self._stream_time))

    def _work(self) -> None:
        try:
            while item := self._inbox.take():
                self._answer(*item)
        except Exception as error:
            self.failure = error

    def _answer(self, message: Message, stream_time: float) -> None:
        started = time.monotonic()
        try:
            image = decode_image(message)
        except FrameError as error:
            self._malformed += 1
            self._complain(f"skipped a frame: {error}", grave=False)
            return
        result = self._process(image, stream_time)
        self._publish(result, message.header, TOPICS)
        self._answered += 1
        self._last_answer = time.monotonic()
        self._timings.append((self._last_answer, self._last_answer - started))
        if self._overlay.get_subscription_count():
            overlay = draw_overlay(image, result, self.settings.blank_out_of_body)
            self._overlay.publish(make(_IMAGE, **image_fields(overlay, message.header)))

    def _process(self, image: Image, stream_time: float) -> FrameResult:
        try:
            result = self._pipeline.process(Frame(image, stream_time))
        except Exception as error:  # a GPU can fail in any way; consumers must hear of it
            self._complain(f"the model failed: {one_line(error)}", grave=True)
            return FrameResult.unknown(size_of(image), View.UNKNOWN)
        if result.view is View.UNKNOWN:
            self._complain("the model's output is not finite", grave=True)
        return result

    def _publish(self, result: FrameResult, header: Message, topics: tuple[Topic, ...]) -> None:
        self._view = result.view
        context = Context(make, header, self.sender_id)
        for topic in topics:
            publisher = self._outputs.get(topic)
            if publisher is not None and publisher.get_subscription_count():
                publisher.publish(topic.message(result, context))

    def _complain(self, cause: str, grave: bool) -> None:
        self._trouble = cause, time.monotonic(), grave
        self.get_logger().warning(cause, throttle_duration_sec=5.0)

    def _is_silent(self, since: float) -> bool:
        return time.monotonic() - since > self.settings.camera_timeout_s

    def _watch(self) -> None:
        self._camera.refresh()
        if self._is_silent(self._last_answer):
            view = View.NO_PICTURE if self._is_silent(self._last_frame) else View.UNKNOWN
            self._publish(FrameResult.unknown((0, 0), view), self.header(), (SMOKE, VIEW))

    def _report(self) -> None:
        now = time.monotonic()
        recent = [took for when, took in self._timings.copy() if now - when < _RECENT_S]
        cause, when, grave = self._trouble
        problem = None
        if now - when < _RECENT_S:
            problem = cause
        elif self._is_silent(self._last_frame):
            problem, grave = f"no frames ({self._camera.describe()})", True
        elif self._view is not View.OK:
            problem, grave = f"view: {self._view.value}", False
        values = {
            "model": self._model,
            "backend": self._backend.name,
            "backend_reason": self._backend.why,
            "camera": self._camera.describe(),
            "rate_hz": round(len(recent) / _RECENT_S, 1),
            "latency_ms": round(1000 * statistics.median(recent), 1) if recent else "",
            "received": self._received,
            "answered": self._answered,
            "dropped": self._inbox.dropped,
            "malformed": self._malformed,
            "last_error": cause,
        }
        self.diagnose(problem, values, grave)


def main() -> None:
    run_node(PerceptionNode)


if __name__ == "__main__":
    main()
