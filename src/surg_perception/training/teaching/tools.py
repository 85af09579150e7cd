"""An instrument as offline labelling finds it, and what outlines one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from surg_perception.arrays import Floats, Image, Mask


@dataclass(frozen=True)
class Tool:
    pixels: Mask  # boolean, at the frame's size
    tip: Floats | None
    type: str | None = None
    tip_from_outline: bool = False


class Outliner(Protocol):
    def outlines(
        self,
        image: Image,
        box: Floats | None = None,
        inside: Sequence[Floats] = (),
        outside: Sequence[Floats] = (),
        earlier: Mask | None = None,
    ) -> list[tuple[Mask, float]]:
        """Readings of the object in a box or under some points, each with its expected IoU."""
