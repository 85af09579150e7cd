"""The check that a GPU backend must pass at every start: the CPU's answers on a rendered frame.

It compares two backends, never a backend with the truth, so it holds for any weights.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit, softmax

from surg_perception.arrays import Floats, Image
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.model.outputs import Analysis, Outputs

_FRAME = Path(__file__).with_name("self_check.jpg")  # the phantom: two tools, gauze, thin smoke
_FRAME_SIZE = (1920, 1080)

# Each limit is several times what FP16, or the GPU's own resizing, causes.
_MAX_GREY_LEVELS = 1.0
_MAX_RELATIVE_ERROR = 0.05
_MAX_FLIPPED_SHARE = 0.002  # of the picture: the default size of the smallest reported region
_MAX_PROBABILITY_ERROR = 0.1
_SURE_LOGIT = 0.5  # nearer to zero, rounding may flip a pixel


def check_frames() -> Iterator[tuple[Image, FieldOfView]]:
    """Two frames of one size, so that a backend that repeats an answer or a crop is caught."""
    picture = cv2.imdecode(np.fromfile(_FRAME, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    for content, box in ((picture, (0, 0, *_FRAME_SIZE)), (picture[:, ::-1], (240, 9, 1700, 1071))):
        field = FieldOfView(box, _FRAME_SIZE)
        frame = np.zeros((*_FRAME_SIZE[::-1], 3), np.uint8)
        field.crop(frame)[:] = cv2.resize(content, field.size)
        yield frame, field


def disagreements(found: Analysis, expected: Analysis) -> Iterator[str]:
    """Each way in which `found` is too far from `expected`, in words."""
    outputs = with_types_like(found.outputs, expected.outputs)
    if [head.shape for head in outputs] != [head.shape for head in expected.outputs]:
        yield "its outputs have the wrong shapes"
    elif not outputs.are_finite():
        yield "its output is not finite"
    else:
        error = cv2.absdiff(found.picture, expected.picture).mean()
        if error > _MAX_GREY_LEVELS:
            yield f"its resized picture is {error:.1f} grey levels off"
        yield from _head_disagreements(outputs, expected.outputs)


def with_types_like(found: Outputs, expected: Outputs) -> Outputs:
    """A stored bundle's ONNX file may upsample `types`, which its PyTorch network leaves coarse."""
    types = found.types
    while types.shape[-1] < expected.types.shape[-1]:
        types = np.array([cv2.resize(plane, None, fx=2, fy=2) for plane in types])
    return found._replace(types=types)


def _head_disagreements(found: Outputs, expected: Outputs) -> Iterator[str]:
    for name, ours, theirs in zip(Outputs._fields, found, expected, strict=True):
        error = np.abs(ours - theirs).mean() / max(np.abs(theirs).mean(), 1.0)
        # The smoke and view heads are a few numbers each, judged below as probabilities.
        if ours.ndim > 1 and error > _MAX_RELATIVE_ERROR:
            yield f"its {name} output is {error:.0%} off"
    for name, ours, theirs in (
        ("instrument", found.instrument_logits, expected.instrument_logits),
        ("gauze", found.gauze_logits, expected.gauze_logits),
    ):
        flipped = np.mean(((ours > 0) != (theirs > 0)) & (np.abs(theirs) > _SURE_LOGIT))
        if flipped > _MAX_FLIPPED_SHARE:
            yield f"its {name} mask differs on {flipped:.1%} of the picture"
    for name, error in (
        ("tip", _max_error(expit(found.tips), expit(expected.tips))),
        ("smoke", _max_error(expit(found.smoke), expit(expected.smoke))),
        ("view", _max_error(softmax(found.view), softmax(expected.view))),
    ):
        if error > _MAX_PROBABILITY_ERROR:
            yield f"its {name} probability is {error:.2f} off"


def _max_error(found: Floats, expected: Floats) -> float:
    return float(np.abs(found - expected).max())
