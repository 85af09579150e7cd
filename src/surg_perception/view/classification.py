"""From the picture and the network's view head to a `View`."""

import math

import cv2

from surg_perception.arrays import Floats, Image
from surg_perception.model.outputs import VIEW_CLASSES
from surg_perception.parameters.perception import Workspace
from surg_perception.view.status import View

Probabilities = dict[View, float]

_VIEWS = tuple(map(View, VIEW_CLASSES))
_BLANK_SPREAD = 2.0  # grey levels; even a white-out of smoke varies more
_SMOOTHING_S = 0.1
_CERTAIN = 0.9  # a frame that is unusable with this probability skips the smoothing


def is_blank(picture: Image) -> bool:
    """Whether it is one flat colour, as from a capture card without a signal."""
    return bool(cv2.meanStdDev(picture[::8])[1].max() < _BLANK_SPREAD)


def view_probabilities(logits: Floats, workspace: Workspace) -> Probabilities:
    """With `workspace` bench, out of body counts as OK."""
    values = logits.tolist()  # on four numbers, plain Python is faster than NumPy
    odds = [math.exp(value - max(values)) for value in values]
    probabilities = {view: odd / sum(odds) for view, odd in zip(_VIEWS, odds, strict=True)}
    if workspace == "bench":
        probabilities[View.OK] += probabilities[View.OUT_OF_BODY]
        probabilities[View.OUT_OF_BODY] = 0.0
    return probabilities


def is_out_of_body(probabilities: Probabilities) -> bool:
    return probabilities[View.OUT_OF_BODY] > 0.5


class ViewFilter:
    """Smooths the view over time, so that one borderline frame does not interrupt a robot."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._smoothed, self._time = 0.0, -math.inf

    def update(self, probabilities: Probabilities, time: float) -> View:
        not_ok = 1 - probabilities[View.OK]
        memory = math.exp((self._time - time) / _SMOOTHING_S) if time >= self._time else 0.0
        self._smoothed, self._time = not_ok + memory * (self._smoothed - not_ok), time
        if is_out_of_body(probabilities):
            return View.OUT_OF_BODY
        if not_ok < _CERTAIN and min(not_ok, self._smoothed) < self._threshold:
            return View.OK
        return max(
            (view for view in probabilities if view is not View.OK), key=probabilities.__getitem__
        )
