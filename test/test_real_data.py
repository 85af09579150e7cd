"""The shipped model on real frames and clips. SURG_DATA names their folder."""

import numpy as np
import pytest

from surg_perception import testing
from surg_perception.recordings.compare import read_results
from surg_perception.training.datasets.layouts import read_dataset
from surg_perception.training.evaluation.evaluate import score_all
from surg_perception.training.evaluation.tables import tabulate


@pytest.fixture
def replay_clip(real_data, tmp_path):
    return lambda name, **options: testing.replay(real_data / "clips" / name, tmp_path, **options)


def test_the_model_keeps_its_figures(real_data, pipeline):
    records = [record for record in read_dataset(real_data) if record.row.split == "test"]
    tables = tabulate(score_all(records, pipeline), pipeline.tasks, resamples=0)
    floors = {
        ("instruments", "all", "dice_mean_of_sources"): 0.87,
        ("instances", "labels: dataset", "f1"): 0.8,
        ("gauze", "labels: dataset", "iou"): 0.8,
        ("smoke", "labels: model", "auc"): 0.93,
        ("view", "all", "valid_when_usable"): 0.95,
    }
    found = {(t, g, name): tables[t][g]["figures"][name]["value"] for t, g, name in floors}
    assert {key: value for key, value in found.items() if value < floors[key]} == {}
    assert tables["gauze"]["all"]["figures"]["false_alarm_frames"]["value"] <= 0.02


def test_evacuation_covers_real_smoke_without_chatter(replay_clip, real_data):
    spans = replay_clip("cholec47_smoke.mp4").spans("evacuating")
    assert 1 <= len(spans) <= 2
    assert spans[0][0] > 2
    assert spans[-1][1] < 31


@pytest.mark.parametrize("clip", ["cholec05_trocar.mp4", "cholec15_goes_dark.mp4"])
def test_an_unusable_view_never_starts_evacuation(replay_clip, clip):
    replayed = replay_clip(clip)
    replayed.assert_during("evacuating")
    assert replayed.spans(lambda line: not line["smoke"]["valid"])


def test_two_robotic_tools_keep_their_ids_and_start_no_evacuation(replay_clip):
    replayed = replay_clip("davinci_two_tools.avi")
    replayed.assert_during("evacuating")
    frames = [line["instruments"][:2] for line in read_results(replayed.folder)]
    orders = {
        tuple(t["track_id"] for t in sorted(tools, key=lambda t: t["box"])) for tools in frames
    }
    assert len(orders) == 1
    assert len(orders.pop()) == 2


def test_a_real_stereo_pair_gives_a_steady_pose(replay_clip, real_data):
    calibration = real_data / "clips/surgt_stereo.yaml"
    replayed = replay_clip("surgt_stereo.mp4", right="side-by-side", calibration=calibration)
    poses = [
        t["pose"]
        for line in read_results(replayed.folder)
        for t in line["instruments"]
        if t["pose"]
    ]
    assert poses
    assert np.all([0.03 < pose["position"][2] < 0.15 for pose in poses])
