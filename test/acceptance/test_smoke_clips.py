"""Evacuation on real clips, with the shipped weights. Expectations come from clips.csv."""

from itertools import islice, takewhile

import pytest

from surg_perception import Perceiver
from surg_perception.evaluation.clip_smoke import SmokeScorer
from surg_perception.evaluation.clips import LIGHTINGS, read_clips, relit

OPENING_S = 7
TEST_CLIPS = ["cholec47_smoke", "davinci_two_tools"]
TRAINING_CLIPS = [
    *("cholec26_tools", "cholec05_trocar", "cholec15_goes_dark", "cholec18_glare"),
    *("cholec25_clear", "cholec25_thin_haze", "edsedi_smoke", "srt_pork"),
]


@pytest.fixture(scope="module")
def clips(real_data):
    return {clip.path.stem: clip for clip in read_clips(real_data)}


@pytest.fixture
def perceiver(perceiver):
    return Perceiver(loaded=perceiver.loaded, tasks=["smoke"])


@pytest.fixture(scope="module")
def openings(clips):
    """The first seconds of each test clip, which hold its one episode, decoded once."""
    return {name: between(clips[name], 0, OPENING_S) for name in TEST_CLIPS}


def assert_right(metrics):
    assert (metrics["caught_in_time"], metrics["false_starts"]) == (metrics["episodes"], 0), metrics


def score(frames, perceiver, smoky=(), clear=()):
    scorer = SmokeScorer(smoky, clear)
    for time, image in frames:
        scorer.add(time, perceiver.process(image, time))
    return scorer.metrics()


def between(clip, start, end):
    frames = takewhile(lambda frame: frame[0] < end, clip.frames())
    return [(time, image) for time, image in frames if time >= start]


@pytest.mark.parametrize("name", TEST_CLIPS + TRAINING_CLIPS)
def test_smoke_starts_evacuation_in_time_and_nothing_else_does(clips, perceiver, name):
    row = clips[name].row
    step = 1 if row.smoky_s or name in TEST_CLIPS else 3  # scripts/fit_smoke.py takes every frame
    frames = islice(clips[name].frames(), 0, None, step)
    assert_right(score(frames, perceiver, row.smoky_s, row.clear_s))


@pytest.mark.parametrize("lighting", LIGHTINGS)
@pytest.mark.parametrize("name", TEST_CLIPS)
def test_also_in_another_light(clips, openings, perceiver, name, lighting):
    row = clips[name].row
    frames = ((time, relit(image, LIGHTINGS[lighting])) for time, image in openings[name])
    smoky = [span for span in row.smoky_s if span[0] < OPENING_S]
    assert_right(score(frames, perceiver, smoky, row.clear_s))


@pytest.mark.parametrize("pale", ["davinci_two_tools", "srt_pork"])
def test_a_cut_from_a_clear_clip_to_a_pale_one_starts_nothing(clips, perceiver, pale):
    first, second = between(clips["cholec25_clear"], 0, 2), between(clips[pale], 0, 5)
    joined = first + [(time + 2, image) for time, image in second]
    assert_right(score(joined, perceiver, clear=[(0, 7)]))


@pytest.mark.parametrize("name", ["cholec47_smoke", "edsedi_smoke"])
def test_a_stream_that_begins_in_smoke_starts_evacuation(clips, perceiver, name):
    start, end = clips[name].row.smoky_s[0]
    middle = (start + end) / 2
    assert_right(score(between(clips[name], middle, middle + 1), perceiver, [(middle, end)]))
