import json
import shutil
from contextlib import closing

import av
import numpy as np
import pytest
from support.common import BAG, assert_refused, cli

from surg_perception.drawing.overlay import draw_overlay
from surg_perception.errors import UserError
from surg_perception.files import write_picture
from surg_perception.pipeline import FrameResult
from surg_perception.recordings.phantom_bag import write_phantom_bag
from surg_perception.recordings.replay import replay
from surg_perception.recordings.sources import open_recording
from surg_perception.recordings.video import VideoWriter
from surg_perception.smoke.reading import View


def test_the_phantom_bag_replays_the_same_each_time(tmp_path, pipeline):
    assert cli("replay", BAG, "--out", tmp_path / "a", "--backend", "cpu").returncode == 0
    summary = replay(open_recording(BAG / "phantom.mcap"), pipeline, tmp_path / "b")
    text = (tmp_path / "a/results.jsonl").read_text()
    assert text == (tmp_path / "b/results.jsonl").read_text()
    lines = list(map(json.loads, text.splitlines()))
    assert [line["stamp"] for line in lines] == pytest.approx(1.7e9 + np.arange(120) / 15, abs=1e-5)
    assert all(tool["track_id"] > 0 for line in lines for tool in line["instruments"])
    ((start, end),) = summary.evacuation.spans
    assert 2 < start < 2.7
    assert 4 < end < 7
    assert sum(line["evacuating"] for line in lines) == pytest.approx(15 * (end - start), abs=1)
    with av.open(tmp_path / "a/overlay.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 120


def test_the_committed_bag_is_what_its_command_makes(tmp_path):
    write_phantom_bag(tmp_path / "bag")
    for made, kept in zip(
        *(open_recording(p).frames() for p in (tmp_path / "bag", BAG)), strict=True
    ):
        assert made.stamp_ns == kept.stamp_ns
        assert np.abs(made.decode().astype(int) - kept.decode()).mean() < 2


def test_video_keeps_uneven_stamps_and_odd_sizes(tmp_path, phantom):
    with closing(VideoWriter(tmp_path / "clip.mp4")) as writer:
        for stamp in (10.0, 10.04, 10.5, 10.52):
            writer.write(phantom.render(stamp).image[:-1, :-1], stamp)
    frames = list(open_recording(tmp_path / "clip.mp4").frames())
    assert [frame.stamp for frame in frames] == pytest.approx([0, 0.04, 0.5, 0.52], abs=0.002)


def test_a_frame_folder_plays_in_natural_order_past_a_bad_frame(tmp_path, pipeline, phantom):
    write_picture(tmp_path / "in/f1.png", phantom.render(0).image)
    write_picture(tmp_path / "in/f10.png", np.zeros((100, 100, 3), np.uint8))
    (tmp_path / "in/f2.png").write_bytes(b"")
    summary = replay(open_recording(tmp_path / "in"), pipeline, tmp_path / "out")
    lines = map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())
    assert [(line["frame"], line["view"]) for line in lines] == [(0, "ok"), (2, "no_picture")]
    assert summary.skipped.total() == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.mp4", "not a readable video"),
        ("a.mcap", "cannot read the bag"),
        ("a.db3", "cannot read the bag"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"nonsense" * 100)
    with pytest.raises(UserError, match=cause):
        open_recording(tmp_path / name)


def test_a_wrong_topic_lists_the_choices():
    with pytest.raises(UserError, match="from /image_raw/compressed"):
        open_recording(BAG, "/left")


def test_never_overwrites(tmp_path):
    shutil.copy(__file__, tmp_path)
    assert_refused(cli("replay", BAG, "--out", tmp_path), "already holds something")


def test_overlays_hide_the_room(phantom):
    overlay = draw_overlay(
        phantom.render(0).image, FrameResult.unknown((640, 360), View.OUT_OF_BODY)
    )
    assert not overlay[40:].any()
