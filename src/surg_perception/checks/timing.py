"""Times a stream of frames through a perceiver: the whole, and each stage."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest import mock

import numpy as np

from surg_perception import perceiver as core
from surg_perception.arrays import Image
from surg_perception.model.loading import LoadedModel

RATE_HZ = 30
# The functions of the perceiver's module that count towards a stage, by their names there.
_FUNCTIONS = {
    "resize_and_network": "find_field_of_view",
    "gauze": "find_gauze",
    "instruments": "find_instruments",
}
STAGES = ("resize_and_network", "gauze", "instruments", "rest", "after_network")
_Item = TypeVar("_Item")


def back_and_forth(frames: Sequence[_Item]) -> Iterator[_Item]:
    """A short clip as an endless stream, with no jump from its last frame to its first."""
    return cycle([*frames, *frames[-2:0:-1]])


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    p50, p99 = np.percentile(1000 * np.array(seconds), [50, 99]).round(3).tolist()
    return {"p50_ms": p50, "p99_ms": p99}


class Stopwatch:
    """Times any function of a frame. Its turns add up, so that several can take turns."""

    def __init__(self, process: Callable[[Image], object], frames: Sequence[Image]) -> None:
        self._process, self._frames = process, back_and_forth(frames)
        self.totals: list[float] = []

    def run_turn(self, seconds: float) -> None:
        """The first frame of a turn is not counted: it brings the weights back into the cache."""
        with self._instrumented():
            self._process(next(self._frames))
            deadline = time.perf_counter() + seconds
            while True:
                frame = next(self._frames)
                start = time.perf_counter()
                result = self._process(frame)
                end = time.perf_counter()
                self._record(end - start, result)
                if end >= deadline:
                    return

    def summary(self) -> dict[str, Any]:
        return {"frames": len(self.totals), **percentiles(self.totals)}

    def _instrumented(self) -> Any:
        return nullcontext()

    def _record(self, seconds: float, result: Any) -> None:
        self.totals.append(seconds)


class PerceiverStopwatch(Stopwatch):
    """`rest` is the view, smoke, tracking and poses. `after_network` is it plus both masks."""

    def __init__(self, model: LoadedModel, frames: Sequence[Image]) -> None:
        super().__init__(self._perceive, frames)
        backend = SimpleNamespace(analyse=self._timed("resize_and_network", model.backend.analyse))
        self._perceiver = core.Perceiver(loaded=replace(model, backend=backend))
        self._stamp = 0.0
        self._spent: dict[str, float] = {}
        self._stages: dict[str, list[float]] = defaultdict(list)
        self._views: Counter[str] = Counter()
        self._instruments = 0

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "stages": {name: percentiles(self._stages[name]) for name in STAGES},
            "views": dict(self._views),
            "instruments_per_frame": round(self._instruments / len(self.totals), 2),
        }

    def _perceive(self, frame: Image) -> object:
        self._spent.clear()
        self._stamp += 1 / RATE_HZ
        return self._perceiver.process(frame, self._stamp)

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **options)
            self._spent[stage] = self._spent.get(stage, 0.0) + time.perf_counter() - start
            return result

        return timed

    @contextmanager
    def _instrumented(self) -> Iterator[None]:
        timed: dict[str, Any] = {
            name: self._timed(stage, getattr(core, name)) for stage, name in _FUNCTIONS.items()
        }
        with mock.patch.multiple(core, **timed):
            yield

    def _record(self, seconds: float, result: Any) -> None:
        super()._record(seconds, result)
        spent = defaultdict(float, self._spent)
        spent["rest"] = seconds - sum(spent.values())
        spent["after_network"] = spent["gauze"] + spent["instruments"] + spent["rest"]
        for name in STAGES:
            self._stages[name].append(spent[name])
        self._views[result.view.value] += 1
        self._instruments += len(result.instruments)
