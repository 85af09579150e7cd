"""What every kind of recording gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from surg_perception.arrays import Image


@dataclass(frozen=True)
class RecordedFrame:
    stamp_ns: int
    decode: Callable[[], Image]  # raises FrameError, after which the recording goes on
    frame_id: str = "camera"

    @property
    def stamp(self) -> float:
        return self.stamp_ns / 1e9


@dataclass(frozen=True)
class Recording:
    frames: Callable[[], Iterator[RecordedFrame]]  # raises UserError where the file breaks off
    count: int | None  # None when the file does not say
