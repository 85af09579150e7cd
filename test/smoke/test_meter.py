"""The meter on rendered pictures, with a network that says what the test wants."""

import cv2
import numpy as np
import pytest
from scipy.special import logit

from surg_perception.model.bundle import Thresholds
from surg_perception.model.outputs import Outputs
from surg_perception.simulation.phantom.noise import smooth_noise
from surg_perception.simulation.phantom.smoke import veil
from surg_perception.simulation.phantom.tissue import render_tissue
from surg_perception.smoke.meter import SmokeMeter
from surg_perception.view.status import View

SCENES = [render_tissue(np.random.default_rng(seed), (352, 256)) for seed in (0, 1)]
WISPS = 0.3 * smooth_noise(np.random.default_rng(0), (32, 24), 4, 2)
CLEAR, PALE, SURE = (0.01, 0.01), (0.65, 0.3), (0.995, 0.5)  # the network's probability and level


def smoky(level, scene=0, colour=(185, 185, 185)):
    return veil(SCENES[scene], WISPS, level, np.array(colour, float))


def outputs(answer):
    return Outputs(None, None, None, None, logit(answer), None)


class Stream:
    def __init__(self, rate_hz=10):
        self.meter, self.time, self.rate_hz = SmokeMeter(Thresholds()), 0.0, rate_hz

    def show(self, seconds, picture, answer, view=View.OK):
        """Returns whether each frame had smoke."""
        seen = []
        for _ in range(round(seconds * self.rate_hz)):
            self.time += 1 / self.rate_hz
            self.smoke = self.meter.update(outputs(answer), picture, view, self.time)
            seen.append(self.smoke.seen)
        return seen


@pytest.mark.parametrize("rate_hz", [5, 60])
def test_a_pale_scene_is_not_smoke_but_smoke_in_front_of_it_is(rate_hz):
    stream = Stream(rate_hz)
    stream.show(1, SCENES[0], CLEAR)
    assert not any(stream.show(3, SCENES[0], PALE))
    assert (stream.smoke.level, stream.smoke.valid) == (0, True)
    assert all(stream.show(5, smoky(0.3), PALE))
    assert stream.smoke.level == pytest.approx(0.3)
    assert not stream.show(1, SCENES[0], PALE)[-1]


def test_smoke_is_seen_in_its_first_frame_whenever_the_picture_was_last_measured():
    for frames in range(60, 66):
        stream = Stream(60)
        stream.show(frames / 60, SCENES[0], CLEAR)
        assert all(stream.show(0.1, smoky(0.3), SURE))


def test_dense_smoke_counts_from_the_first_frame_until_it_has_cleared():
    stream = Stream()
    assert all(stream.show(2, smoky(0.5), SURE) + stream.show(2, smoky(0.2), PALE))
    assert not any(stream.show(1, SCENES[0], CLEAR))


@pytest.mark.parametrize("before", [(0.0, CLEAR), (0.5, SURE)], ids=["clear", "smoky"])
def test_a_cut_to_a_paler_scene_is_not_smoke(before):
    stream = Stream()
    stream.show(2, smoky(before[0]), before[1])
    assert not any(stream.show(4, smoky(0.7, scene=1), PALE))


@pytest.mark.parametrize("gains", [(0.6, 0.6, 0.6), (1.3, 1.1, 0.9), (0.7, 0.9, 1.1)])
def test_a_change_of_light_is_not_smoke(gains):
    stream = Stream()
    stream.show(2, SCENES[0], CLEAR)
    assert not any(stream.show(2, cv2.transform(SCENES[0], np.diag(gains)), PALE))


def test_mist_that_the_network_misses_is_smoke_but_blur_is_not():
    stream = Stream()
    stream.show(2, SCENES[0], CLEAR)
    assert not any(stream.show(1, cv2.GaussianBlur(SCENES[0], (0, 0), 4), CLEAR))
    stream.show(3, SCENES[0], CLEAR)
    assert all(stream.show(10, smoky(0.8, colour=(70, 120, 190)), CLEAR))
    assert stream.smoke.level > 0.5
    assert not any(stream.show(1, SCENES[0], CLEAR))


def test_a_thin_veil_is_smoke_only_if_the_network_gives_it_a_level():
    for level, is_smoke in ((0.01, False), (0.15, True)):
        stream = Stream()
        stream.show(1, SCENES[0], CLEAR)
        assert any(stream.show(1, smoky(0.18), (0.1, level))) == is_smoke


def test_smoke_that_gathers_over_two_minutes_is_found_before_it_is_dense():
    stream = Stream(rate_hz=2)
    for level in np.linspace(0, 0.39, 60):
        stream.show(2, smoky(level), (min(0.01 + level / 0.16, 0.995), max(level, 0.01)))
    assert stream.smoke.seen


def test_an_obstructed_view_is_valid_only_while_smoke_explains_it():
    stream = Stream()
    stream.show(2, SCENES[0], CLEAR)
    stream.show(1, smoky(0.6), SURE, View.OBSTRUCTED)
    assert stream.smoke.valid
    stream.show(1, smoky(0.8), CLEAR, View.OBSTRUCTED)
    assert not stream.smoke.valid
    stream.show(1, smoky(0.6), SURE, View.OUT_OF_BODY)
    assert not stream.smoke.valid


def test_a_still_gets_the_networks_answer():
    smoke = SmokeMeter(Thresholds()).update(outputs(PALE), SCENES[0], View.OK, None)
    assert (smoke.probability, smoke.level) == pytest.approx(PALE)
