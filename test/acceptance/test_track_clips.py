"""The shipped model's tips and identities on the `test` clips, against benchmarks/tracks.csv."""

import pytest
from support.common import ROOT

from surg_perception import Perceiver
from surg_perception.evaluation.clips import read_clips, score_clips


@pytest.fixture(scope="module")
def scores(real_data):
    clips = read_clips(real_data, "test", ROOT / "benchmarks/tracks.csv")
    return score_clips(clips, Perceiver(tasks=["instruments"]))["instruments"]["all"]


def test_visible_tips_are_valid_and_neither_jump_nor_lag(scores):
    assert scores["visible_tips_valid"] >= 0.9
    assert scores["jumps_per_1000_steps"] <= 1
    assert scores["lag_frames"] < 1


def test_each_tool_keeps_an_id_of_its_own(scores):
    assert scores["ids_passed_on"] == 0
    assert scores["idf1"] >= 0.95


@pytest.mark.xfail(reason="a metal clip at the edge is taken for a tool", strict=True)
def test_valid_tips_are_right(scores):
    assert scores["valid_tips_wrong"] <= 0.01
