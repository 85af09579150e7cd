"""What Record stores, and what becomes of it when things go wrong."""

import json
from contextlib import suppress
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image
from support.common import ROOT
from support.scripted import Script

from surg_perception.console.live.recorder import Recorder
from surg_perception.errors import UserError
from surg_perception.launching.plan import Options, plan_nodes
from surg_perception.messages.images import IMAGE_TYPE, image_fields
from surg_perception.ros.runtime import make
from surg_perception.sources.bag_arms import read_arm_poses
from surg_perception.sources.opening import open_recording


def post(url, path, **body):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", path, json.dumps(body))
    return connection.getresponse().status


def frames_so_far(path):
    frames = []
    with suppress(UserError):  # it is not finished
        frames.extend(open_recording(path).frames())
    return frames


def has_arm_poses(path):
    with suppress(UserError):  # not yet
        return next(read_arm_poses(path, ["PSM1"]), None)


def test_a_bag_holds_both_eyes_only_as_the_gate_passes_them_and_survives_a_kill(
    graph, phantom, use_script, tmp_path
):
    script = Script()
    inside = script.add(phantom.render(0)).image
    outside = script.add(phantom.render(5), view="out_of_body").image
    use_script(script)
    options = Options(console=True, arms="PSM1", hand_eye=str(ROOT / "test/stored/hand-eye-1.yaml"))
    graph.start("perception", options)
    console = graph.start("console", options, console_recordings=str(tmp_path / "bags"))
    url = graph.wait(lambda: graph.status("console").get("url"))
    arm = graph.node.create_publisher(PoseStamped, "/PSM1/measured_cp", 1)
    eyes = [graph.node.create_publisher(Image, t, 1) for t in ("right/image_raw", "image_raw")]
    infos = graph.node.create_publisher(CameraInfo, "camera_info", 1)
    noise = np.random.default_rng(0)

    def record_until(picture, condition):
        def send():
            header = make("std_msgs/msg/Header", stamp=graph.node.get_clock().now().to_msg())
            arm.publish(PoseStamped(header=header))
            infos.publish(CameraInfo(header=header, width=640, height=360))
            live = cv2.add(picture, noise.integers(0, 9, picture.shape, np.uint8))
            for eye in eyes:
                eye.publish(make(IMAGE_TYPE, **image_fields(live, header)))
            done.extend(f for f in frames_so_far(path)[-1:] if f.right and f.info and condition(f))

        done = []
        graph.wait(lambda: done, meanwhile=send)

    assert post(url, "/record", active=True) == 200
    (path,) = (tmp_path / "bags").iterdir()
    record_until(outside, lambda _: has_arm_poses(path))
    record_until(inside, lambda frame: frame.decode().any() and frame.right.decode().any())
    console.kill()
    console.wait()

    frames = frames_so_far(path)
    pictures = [eye.decode() for frame in frames for eye in (frame, frame.right) if eye]
    shown = [picture for picture in pictures if picture.any()]
    assert 0 < len(shown) < len(pictures)
    assert all(cv2.absdiff(picture, inside).mean() < 8 for picture in shown)


def picture_message(second):
    header = make("std_msgs/msg/Header", stamp=make("builtin_interfaces/msg/Time", sec=second))
    return make(IMAGE_TYPE, **image_fields(np.full((48, 64, 3), 90, np.uint8), header))


def test_recordings_of_one_second_do_not_overwrite_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "recording")
    recorders = [Recorder(tmp_path) for _ in range(3)]
    for second, recorder in enumerate(recorders, 1):
        recorder.add_picture("/image_raw", picture_message(second))
        recorder.close()
    stamps = [[frame.stamp for frame in open_recording(r.path).frames()] for r in recorders]
    assert stamps == [[1], [2], [3]]


def test_a_disk_that_fills_ends_the_recording_with_a_whole_bag(tmp_path, monkeypatch):
    recorder = Recorder(tmp_path)
    monkeypatch.setattr("surg_perception.console.live.recorder._FLUSH_PERIOD_S", -1)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    recorder.add_picture("/image_raw", picture_message(1))
    recorder.close()
    assert "nearly full" in recorder.to_json()["error"]
    assert len(list(open_recording(recorder.path).frames())) == 1
    with pytest.raises(OSError, match="nearly full"):
        Recorder(tmp_path)


def test_only_a_console_that_refuses_to_start_ends_the_other_nodes():
    perception, _, console = plan_nodes(Options(console=True))
    assert [console.ends_the_others(status) for status in (0, 1, -9, 2)] == [False] * 3 + [True]
    assert perception.ends_the_others(0)
