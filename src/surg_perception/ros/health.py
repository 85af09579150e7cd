"""What the perception node knows of its own state, for /diagnostics."""

import math
import statistics
import time
from collections import deque
from typing import NamedTuple

from surg_perception.camera.frame import Frame
from surg_perception.instruments.geometry import nearest_right
from surg_perception.result import FrameResult
from surg_perception.view.status import View

_RECENT_S = 3.0
_BENCH_HINT = "; on a bench, set workspace:=bench"


class Problem(NamedTuple):
    text: str
    is_error: bool


class Health:
    def __init__(self) -> None:
        self.last_answer = time.monotonic()
        self.view = View.NO_PICTURE
        self.malformed = 0
        self._answered = 0
        self._timings: deque[tuple[float, float]] = deque(maxlen=1000)  # end time, duration
        self._problem, self._problem_time = Problem("", False), -math.inf
        self._poses = ""
        self._skew_ms: float | str = ""

    def note_answer(self, frame: Frame, result: FrameResult, started: float) -> None:
        self._answered += 1
        self.last_answer, self.view = time.monotonic(), result.view
        self._timings.append((self.last_answer, self.last_answer - started))
        self._poses = "; ".join(
            f"{tool.track_id}: {tool.pose.method if tool.pose else tool.why_no_pose}"
            for tool in result.instruments
        )
        nearest = nearest_right(frame)
        self._skew_ms = round(1000 * nearest[1], 1) if nearest else ""

    def note_problem(self, problem: Problem) -> None:
        self._problem, self._problem_time = problem, time.monotonic()

    def problem(self, silent_camera: str | None) -> Problem | None:
        """The most important problem. `silent_camera` describes the camera if it sends nothing."""
        if time.monotonic() - self._problem_time < _RECENT_S:
            return self._problem
        if silent_camera:
            return Problem(f"no frames ({silent_camera})", True)
        if self.view is View.OK:
            return None
        hint = _BENCH_HINT if self.view in (View.OUT_OF_BODY, View.FROZEN) else ""
        return Problem(f"view: {self.view.value}{hint}", False)

    def values(self) -> dict[str, object]:
        now = time.monotonic()
        recent = [took for when, took in self._timings.copy() if now - when < _RECENT_S]
        return {
            "rate_hz": round(len(recent) / _RECENT_S, 1),
            "latency_ms": round(1000 * statistics.median(recent), 1) if recent else "",
            "answered": self._answered,
            "malformed": self.malformed,
            "last_error": self._problem.text,
            "poses": self._poses,
            "stereo_skew_ms": self._skew_ms,
        }
