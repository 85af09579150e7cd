"""Estimates when a camera took each frame, so that a frame that was held up gets an old stamp."""

import math
from collections import deque

_MAX_DRIFT = 0.002  # between the camera's clock and ours; covers 29.97 Hz stamped as 30
_INTERVALS_KEPT = 100
_CATCH_UP = 1.2  # how much faster than the usual frame interval made-up stamps may advance


class CaptureClock:
    """For one connection. Times are seconds.

    The frame that arrived soonest after its stream time counts as not delayed, and every other
    frame is dated from it. A delay that all frames share, such as the encoder's, cannot be seen.
    """

    def __init__(self) -> None:
        self._offset = math.inf  # our clock minus the stream's
        self._last_arrival: float | None = None
        self._last_capture = 0.0
        self._intervals: deque[float] = deque(maxlen=_INTERVALS_KEPT)

    def capture_time(self, arrival: float, stream_time: float | None) -> float:
        """On the clock of `arrival`. `stream_time` is None for a stream without stamps (MJPEG)."""
        interval = 0.0 if self._last_arrival is None else arrival - self._last_arrival
        if stream_time is not None:
            self._offset = min(self._offset + _MAX_DRIFT * interval, arrival - stream_time)
            capture = stream_time + self._offset
        elif len(self._intervals) < 4:
            capture = arrival
        else:
            # The upper quartile is moved neither by one stall nor by the burst that follows it.
            usual = sorted(self._intervals)[3 * len(self._intervals) // 4]
            capture = min(arrival, self._last_capture + _CATCH_UP * usual)
        self._intervals.append(interval)
        self._last_arrival, self._last_capture = arrival, capture
        return capture
