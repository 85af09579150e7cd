import numpy as np
import pytest
from scipy.special import logit

from surg_perception.model.bundle import Thresholds
from surg_perception.model.outputs import Outputs
from surg_perception.smoke.reading import Doubt, View, read_scene


@pytest.mark.parametrize(
    ("smoke", "chances", "expected"),
    [
        ((0.1, 0.01), (0.9, 0.08, 0.01, 0.01), View.OK),
        ((0.1, 0.01), (0.02, 0.96, 0.01, 0.01), View.OBSTRUCTED),
        ((0.95, 0.8), (0.02, 0.96, 0.01, 0.01), View.OK),
        ((0.95, 0.8), (0.02, 0.01, 0.01, 0.96), View.OUT_OF_BODY),
        ((0.1, 0.01), (0.02, 0.01, 0.96, 0.01), View.NO_PICTURE),
    ],
)
def test_smoke_is_valid_only_in_a_usable_view(smoke, chances, expected):
    view, reading = read_scene(
        Outputs(None, None, None, None, logit(smoke), np.log(chances)), Thresholds()
    )
    assert (view, reading.valid) == (expected, expected is View.OK)
    assert (reading.probability, reading.level) == pytest.approx(smoke)


def test_one_borderline_frame_passes_but_a_sure_or_lasting_doubt_does_not():
    doubt = Doubt()
    raw = [0.1, 0.8, 0.1, 0.95, 0.1, *[0.8] * 8, 0.1]
    steadied = [doubt.steadied(value, n / 25) for n, value in enumerate(raw)]
    assert [steadied[n] >= 0.7 for n in (1, 3, 4, 12, 13)] == [False, True, False, True, False]
