import json
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from support.common import BAG, assert_refused, cli
from support.scripted import MODEL, Answer, ScriptedBackend
from typer.testing import CliRunner

from surg_perception.checks import benchmark
from surg_perception.checks.timing import STAGES, back_and_forth
from surg_perception.cli.main import app
from surg_perception.errors import UserError
from surg_perception.model import backends
from surg_perception.model.bundle import Bundle
from surg_perception.sources.opening import open_recording


def test_the_phantom_run_needs_no_ros_pyav_or_rosbags(tmp_path):
    code = (
        "import sys;"
        "sys.modules.update(dict.fromkeys("
        "['av', 'rosbags', 'mcap', 'zstandard', 'jinja2', 'rclpy', 'surg_msgs', 'sensor_msgs']));"
        "from surg_perception.checks import benchmark; benchmark._TURNS, benchmark._FRAMES = 1, 4;"
        "from surg_perception.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "benchmark", "--out", tmp_path, "--seconds", "0"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "4K: timing" in finished.stderr
    assert finished.stdout == (tmp_path / "benchmark.md").read_text()
    report = json.loads((tmp_path / "benchmark.json").read_text())
    assert report["backends"]["cpu"]["status"] == "agrees"
    rows = [row for row in report["timings"] if row["subject"] == "cpu"]
    assert [row["size"] for row in rows] == ["720x576", "1080p", "4K"]
    assert all(0 < row["p50_ms"] <= row["p99_ms"] for row in rows)


@pytest.fixture
def answer(phantom):
    return Answer.of(phantom.render(0), 0.2)


@pytest.fixture
def run(monkeypatch, tmp_path, phantom, answer):
    """The command, with the given stand-in as `cuda`. The reference and `cpu` give `answer`."""
    frames = [phantom.render(0).image] * 2
    monkeypatch.setattr(benchmark, "SIZES", {"small": (640, 360)})
    monkeypatch.setattr(benchmark, "_TURNS", 1)
    monkeypatch.setattr(benchmark, "sample_frames", lambda *_: benchmark.Sample(frames, frames))
    monkeypatch.setattr("surg_perception.cli.benchmark.load_bundle", lambda _: Bundle(None, MODEL))
    monkeypatch.setattr(backends, "reference_backend", lambda _: ScriptedBackend(answer))

    def with_cuda(cuda):
        def open_backend(bundle, name):
            found = {"cuda": cuda, "cpu": answer}.get(name, UserError("cannot use it: no driver"))
            if isinstance(found, Exception):
                raise found
            return backends.OpenedBackend(ScriptedBackend(found), name, "as asked")

        monkeypatch.setattr(backends, "open_backend", open_backend)
        result = CliRunner().invoke(app, ["benchmark", "--out", str(tmp_path), "--seconds", "0"])
        return result.exit_code, json.loads((tmp_path / "benchmark.json").read_text())

    return with_cuda


def test_every_stage_of_every_backend_that_opens_is_timed(run, answer):
    status, report = run(answer)
    assert status == 0
    assert report["backends"]["tensorrt"] == {"status": "unavailable", "reason": "no driver"}
    assert [row["subject"] for row in report["timings"]] == ["cuda", "cpu", "reference"]
    assert min(row["ratio"] for row in report["timings"][:2]) == 1
    for row in report["timings"]:
        assert all(row["stages"][name]["p50_ms"] > 0 for name in STAGES)
        assert row["instruments_per_frame"] == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: a.with_smoke(0.4), "smoke_level"),
        (lambda a: a.with_view("out_of_body"), "view"),
        (lambda a: replace(a, masks=a.masks * [[[1]], [[0]]]), "gauze_mask"),
        (lambda a: replace(a, masks=np.roll(a.masks, 3, axis=1)), "instrument_mask"),
        (lambda a: replace(a, tools=a.tools + np.array([2, 0, 0])), "tips"),
    ],
)
def test_a_backend_that_disagrees_fails_the_command(run, answer, change, cause):
    status, report = run(change(answer))
    assert status == 1
    assert report["backends"]["cpu"]["status"] == "agrees"
    assert f"{cause} differs in 2 of 2 frames" in report["backends"]["cuda"]["reason"]


def test_a_failed_self_check_fails_the_command_too(run):
    status, report = run(backends.SelfCheckError("cannot use backend cuda: it disagrees"))
    assert (status, report["backends"]["cuda"]["status"]) == (1, "disagrees")


def test_stills_are_spread_over_a_recording_and_timed_frames_are_consecutive():
    places = {f.decode().tobytes(): i for i, f in enumerate(open_recording(BAG).frames())}
    stills, clip = ([places[f.tobytes()] for f in part] for part in benchmark.sample_frames(BAG))
    assert (len(stills), len(clip)) == (12, 12)
    assert np.diff(stills).min() > 1
    assert set(np.diff(clip)) == {1}


def test_a_timed_clip_never_jumps():
    assert list(islice(back_and_forth([0, 1, 2]), 7)) == [0, 1, 2, 1, 0, 1, 2]


def test_a_folder_that_holds_something_is_refused(tmp_path):
    (tmp_path / "benchmark.json").write_text("mine")
    assert_refused(cli("benchmark", "--out", tmp_path), "already holds something")
