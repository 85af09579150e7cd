"""How much smoke a frame shows, and whether the view can be trusted to show it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from scipy.special import expit, logit, softmax

from surg_perception.model.bundle import Thresholds
from surg_perception.model.outputs import VIEW_CLASSES, Outputs

DENSE_LEVEL = 0.4
LIKELY = 0.5
_DOUBT_MEMORY_S, _SURE_DOUBT = 0.1, 0.9


class View(str, Enum):
    OK = "ok"
    OBSTRUCTED = "obstructed"
    NO_PICTURE = "no_picture"
    OUT_OF_BODY = "out_of_body"
    FROZEN = "frozen"
    UNKNOWN = "unknown"  # the model failed


@dataclass(frozen=True)
class Smoke:
    probability: float  # that there is any smoke
    level: float  # the share of the picture that smoke veils, 0 to 1
    valid: bool  # when False, the numbers do not mean "clear"

    @property
    def seen(self) -> bool:
        return self.valid and self.probability >= LIKELY


NO_READING = Smoke(0.0, 0.0, valid=False)


class Doubt:
    """Smooths a stream's doubt of its view: one borderline frame must not stop an evacuation."""

    def __init__(self) -> None:
        self._level, self._stamp = 0.0, -math.inf

    def steadied(self, doubt: float, stamp: float) -> float:
        kept = math.exp((self._stamp - stamp) / _DOUBT_MEMORY_S) if stamp > self._stamp else 0.0
        self._level, self._stamp = doubt + kept * (self._level - doubt), stamp
        return doubt if doubt >= _SURE_DOUBT else min(doubt, self._level)


def read_scene(
    outputs: Outputs, thresholds: Thresholds, steadied: Callable[[float], float] = float
) -> tuple[View, Smoke]:
    # Training shows smoke more often than operations do; this puts the decision back at one half.
    probability, level = expit(outputs.smoke - (logit(thresholds.smoke), 0)).tolist()
    chances = softmax(outputs.view)
    view = View.OK
    if steadied(1 - chances[0]) >= thresholds.unusable_view:
        view = View(VIEW_CLASSES[1 + int(chances[1:].argmax())])
    if view is View.OBSTRUCTED and probability >= LIKELY and level >= DENSE_LEVEL:
        view = View.OK  # smoke that hides everything must still be evacuated
    return view, Smoke(probability, level, valid=view is View.OK)
