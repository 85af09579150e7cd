"""How much smoke a frame shows, and whether the view can be trusted to show it."""

from dataclasses import dataclass
from enum import Enum

from scipy.special import expit, softmax

from surg_perception.model.bundle import Thresholds
from surg_perception.model.outputs import VIEW_CLASSES, Outputs

DENSE_LEVEL = 0.4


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


NO_READING = Smoke(0.0, 0.0, valid=False)


def read_scene(outputs: Outputs, thresholds: Thresholds) -> tuple[View, Smoke]:
    probability, level = expit(outputs.smoke).tolist()
    chances = softmax(outputs.view)
    view = View.OK
    if 1 - chances[0] >= thresholds.unusable_view:
        view = View(VIEW_CLASSES[1 + int(chances[1:].argmax())])
    if view is View.OBSTRUCTED and probability >= thresholds.smoke and level >= DENSE_LEVEL:
        view = View.OK  # smoke that hides everything must still be evacuated
    return view, Smoke(probability, level, valid=view is View.OK)
