"""The shipped network, on rendered frames."""

import cv2
import numpy as np
import pytest
from support.common import overlap

from surg_perception.simulation.phantom.scene import Phantom
from surg_perception.view.status import View

SCENES = [(0, 0.0), (0, 3.0), (1, 1.0), (2, 5.0), (3, 0.0), (4, 3.0)]  # seed, time


def scenes(known_misses):
    """Each known miss is a strict xfail of one property in one scene."""
    marks = {s: pytest.mark.xfail(reason=why, strict=True) for s, why in known_misses.items()}
    cases = [pytest.param(scene, marks=marks.get(scene, ()), id=str(scene)) for scene in SCENES]
    return pytest.mark.parametrize("scene", cases)


@pytest.fixture
def seen(perceiver, scene):
    """The truth, the result, and its instruments from left to right."""
    seed, time = scene
    truth = Phantom(seed=seed).render(time)
    result = perceiver.process(truth.image)
    return truth, result, sorted(result.instruments, key=lambda tool: tool.box)


@scenes({})
def test_finds_the_view_the_gauze_and_each_instrument(seen):
    truth, result, tools = seen
    assert (result.view, result.smoke.valid, result.picture_allowed) == (View.OK, True, True)
    assert result.smoke.probability < 0.5
    assert overlap(result.gauze_mask, truth.gauze_mask) > 0.85
    assert len(tools) == 2
    for label, tool in enumerate(tools, 1):
        assert overlap(result.instrument_mask == tool.label, truth.instrument_mask == label) > 0.8


@scenes({})
def test_names_each_type(seen):
    truth, _, tools = seen
    assert [tool.type for tool in tools] == [tool.type for tool in truth.tools]


@scenes({(2, 5.0): "a tip sits on one jaw"})
def test_finds_each_tip(seen):
    truth, _, tools = seen
    assert np.linalg.norm([tool.tip for tool in tools] - truth.tips, axis=1).max() < 10


def test_level_rises_with_the_smoke_and_stays_valid(perceiver, phantom):
    readings = [
        perceiver.process(phantom.render(0, level).image).smoke for level in (0, 0.2, 0.4, 0.6, 0.8)
    ]
    assert all(smoke.valid for smoke in readings)
    assert np.diff([smoke.level for smoke in readings]).min() > 0.05


@pytest.mark.parametrize("size", [(641, 361), (3840, 2160)])
def test_results_are_in_source_pixels_inside_black_borders(perceiver, phantom, size):
    truth = phantom.render(0)
    image, mask = (
        cv2.copyMakeBorder(cv2.resize(picture, size), 30, 90, 200, 10, cv2.BORDER_CONSTANT, value=0)
        for picture in (truth.image, truth.instrument_mask)
    )
    assert overlap(perceiver.process(image).instrument_mask, mask) > 0.8


def test_ids_follow_the_instruments(perceiver, phantom):
    results = [perceiver.process(phantom.render(t).image, t) for t in np.arange(0, 3, 0.1)]
    assert len({(tool.type, tool.track_id) for r in results for tool in r.instruments}) == 2
