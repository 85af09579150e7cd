"""The Python API, with a scripted backend."""

import json
import logging
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.common import ROOT, overlap
from support.scripted import Answer, ScriptedBackend

from surg_perception import Perceiver, UserError, View
from surg_perception.camera.clock import StampRepair
from surg_perception.camera.frame import Frame, RightView
from surg_perception.files import write_picture
from surg_perception.simulation.phantom.endoscope import Endoscope


@pytest.fixture
def truth(phantom):
    return phantom.render(0)


@pytest.fixture
def backend(truth):
    return ScriptedBackend(Answer.of(truth))


@pytest.mark.parametrize(
    "convert",
    [
        lambda bgr: bgr,
        lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA),
        lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY),
        lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)[..., None],
        lambda bgr: bgr[..., ::-1].copy()[..., ::-1],
        np.asfortranarray,
    ],
    ids=["bgr", "bgra", "grey", "one channel", "reversed view", "by columns"],
)
def test_takes_bgr_bgra_and_grey_and_leaves_them_unchanged(backend, truth, convert):
    image = convert(truth.image)
    image.flags.writeable = False
    result = backend.perceiver().process(image)
    assert overlap(result.instrument_mask, truth.instrument_mask) > 0.9
    assert overlap(result.gauze_mask, truth.gauze_mask) > 0.9
    tools = sorted(result.instruments, key=lambda tool: tool.type)
    assert [tool.tip for tool in tools] == pytest.approx(truth.tips, abs=2)
    assert result.draw(image).shape == truth.image.shape
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.ones((48, 64, 3)), "must be uint8, with values from 0 to 255, not float64"),
        (np.ones((48, 64), np.uint16), "not uint16"),
        (np.ones((3, 48, 64), np.uint8), r"not \(3, 48, 64\)"),
        (np.ones((1, 48, 64, 3), np.uint8), r"not \(1, 48, 64, 3\)"),
        (np.ones((0, 0, 3), np.uint8), "0x0"),
        (None, "must be a NumPy array, not NoneType"),
        ("frame.png", "not str"),
    ],
)
def test_any_other_picture_is_refused_by_name(backend, truth, image, cause):
    with pytest.raises(ValueError, match=cause):
        backend.perceiver().process(image)
    if image is not None:
        with pytest.raises(UserError, match=f"right.*{cause}"):
            backend.perceiver().process(truth.image, right=image)


def test_a_calibration_of_raw_pictures_alone_is_enough_unless_they_are_rectified(backend, tmp_path):
    path = tmp_path / "left.yaml"
    path.write_text(
        "camera_matrix: [500, 0, 320, 0, 500, 240, 0, 0, 1]\n"
        "distortion_coefficients: [0, 0, 0, 0, 0]\n"
    )
    assert backend.perceiver(calibration=str(path)).settings.pictures == "auto"
    with pytest.raises(UserError, match="describes raw pictures"):
        backend.perceiver(calibration=str(path), pictures="rectified")


def test_wrong_arguments_are_named(backend, truth):
    with pytest.raises(ValueError, match="no parameter gauze_scor; did you mean gauze_score"):
        Perceiver(gauze_scor=0.5)
    with pytest.raises(ValueError, match="workspace: Input should be 'patient' or 'bench'"):
        Perceiver(workspace="lab")
    with pytest.raises(UserError, match=r"absent\.yaml: No such file"):
        Perceiver(calibration="absent.yaml")
    with pytest.raises(ValueError, match="stamp must be a finite number"):
        backend.perceiver().process(truth.image, float("nan"))
    with pytest.raises(ValueError, match="the results are for"):
        backend.perceiver().process(truth.image).draw(truth.image[::2])


def test_thresholds_change_from_the_next_frame_and_only_for_this_perceiver(backend, truth):
    perceiver = backend.perceiver(gauze_area=0.5)
    other = perceiver.fresh()
    assert not perceiver.process(truth.image).gauze
    perceiver.set_thresholds(gauze_area=0.01, tip_score=0.99)
    result = perceiver.process(truth.image)
    assert (len(result.gauze), [tool.tip for tool in result.instruments]) == (1, [None, None])
    assert not other.process(truth.image).gauze
    for wrong in ({"gauze_score": 2}, {"workspace": "bench"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            perceiver.set_thresholds(**wrong)


def test_a_crop_keeps_menus_from_the_network_and_results_in_the_frames_pixels(backend, truth):
    console = cv2.copyMakeBorder(truth.image, 40, 0, 100, 0, cv2.BORDER_CONSTANT, value=(90,) * 3)
    perceiver = backend.perceiver(crop=(100, 40, 740, 400))
    tools = sorted(perceiver.process(console).instruments, key=lambda tool: tool.type)
    assert [tool.tip for tool in tools] == pytest.approx(np.add(truth.tips, (100, 40)), abs=2)
    with pytest.raises(UserError, match="lies outside the 640x360 frame"):
        perceiver.process(truth.image)


def ids(result):
    return sorted(tool.track_id for tool in result.instruments)


def test_a_still_neither_uses_nor_leaves_memory(backend, truth):
    perceiver = backend.perceiver()
    stamps = 0.0, None, 0.04
    assert [ids(perceiver.process(truth.image, s)) for s in stamps] == [[1, 2], [0, 0], [1, 2]]


@pytest.mark.parametrize("odd", [[0.12, 0.12], [0.12] * 4, [0.16, 0.12], [0.12, 0.0]])
def test_repeated_or_swapped_stamps_keep_every_track(backend, truth, odd):
    perceiver = backend.perceiver()
    for stamp in (0.0, 0.04, 0.08, *odd, 0.13, 0.2):
        result = perceiver.process(truth.image, 100 + stamp)
        assert (ids(result), result.gauze[0].track_id) == ([1, 2], 1)


def test_a_stream_that_starts_again_gets_new_ids(backend, truth):
    perceiver = backend.perceiver()
    assert [ids(perceiver.process(truth.image, s)) for s in (8.0, 0.04)] == [[1, 2], [3, 4]]


def test_one_unset_stamp_keeps_every_track(backend, truth):
    perceiver = backend.perceiver()
    assert [ids(perceiver.process(truth.image, s)) for s in (8.0, 0.0, 8.08)] == [[1, 2]] * 3


def test_unset_and_stuck_stamps_run_on_the_receivers_clock():
    repair = StampRepair()
    arrivals = (0, 10), (0, 20), (1000, 30), (1000, 45), (0, 50), (1031, 60)
    assert [repair.repair(*each) for each in arrivals] == [10, 20, 1000, 1015, 1020, 1031]


def test_gauze_leaves_the_view_when_the_camera_dies(backend, truth):
    perceiver = backend.perceiver()
    for index in range(12):
        perceiver.process(truth.image, index / 25)
    history = perceiver.gauze_history
    perceiver.idle(0.5)
    assert (len(history.in_view()), len(history.out_of_view())) == (1, 0)
    perceiver.idle(1.5)
    assert (len(history.in_view()), len(history.out_of_view())) == (0, 1)


def test_a_failure_is_unknown_and_its_traceback_is_logged_once(backend, truth, caplog):
    perceiver, good = backend.perceiver(), backend.answer
    backend.answer = None
    with caplog.at_level(logging.ERROR):
        results = [perceiver.process(truth.image, index / 25) for index in range(3)]
    assert {(r.view, r.smoke.valid, r.picture_allowed) for r in results} == {
        (View.UNKNOWN, False, False)
    }
    assert "NoneType" in results[-1].error
    assert caplog.text.count("Traceback") == 1
    backend.answer = good.with_smoke(np.nan)
    assert "not finite" in perceiver.process(truth.image, 0.12).error
    backend.answer = good
    assert perceiver.process(truth.image, 0.16).view is View.OK


def test_the_nearest_right_frame_is_paired_and_no_other_is_decoded():
    scope = Endoscope((1280, 720))
    tools = scope.phantom.tools_at(0)
    truth, right = scope.left(tools), scope.right(tools)
    perceiver = ScriptedBackend(Answer.of(truth)).perceiver()

    def poses(*views):
        frame = Frame(truth.image, 5.0, scope.left_info, views, scope.right_info)
        found = perceiver.process_frame(frame).instruments
        return {tool.pose.method if tool.pose else tool.why_no_pose for tool in found}

    far = [RightView(pytest.fail, stamp) for stamp in (4.97, 5.025)]
    assert poses(far[0], RightView(lambda: right, 5.004), far[1]) == {"stereo"}
    assert poses(*far) == poses() == {"no right frame is stamped within 20 ms"}


@pytest.mark.usefixtures("scripted")
def test_the_example_runs_without_ros(truth, tmp_path):
    write_picture(tmp_path / "frame.png", truth.image)
    example = ROOT / "examples/print_tips.py"
    command = [sys.executable, "-X", "importtime", example, tmp_path / "frame.png"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert sorted(line.split()[2] for line in finished.stdout.splitlines()) == ["grasper", "hook"]
    assert not {"rclpy", "av", "rosbags", "torch"} & set(finished.stderr.split())


def test_tools_that_the_network_merges_are_kept_apart_by_their_tracks(phantom):
    grasper, hook = phantom.tools_at(0)
    touching = phantom.render(0, tools=[grasper, replace(hook, tip=grasper.tip - (0.004, 0, 0))])
    backend = ScriptedBackend(Answer.of(touching))
    perceiver = backend.perceiver()
    for index in range(4):
        before = perceiver.process(touching.image, index / 25)
    backend.answer = replace(backend.answer, labels=np.minimum(backend.answer.labels, 1))
    assert len(perceiver.process(touching.image).instruments) == 1
    after = perceiver.process(touching.image, 0.16)
    assert ids(after) == [1, 2]
    assert all(
        overlap(after.instrument_mask == n, before.instrument_mask == n) > 0.9 for n in (1, 2)
    )


def test_jaws_that_the_network_parts_from_their_shaft_stay_one_instrument(backend, truth):
    perceiver = backend.perceiver()
    for index in range(4):
        perceiver.process(truth.image, index / 25)
    labels, tip_column = backend.answer.labels.copy(), int(backend.answer.tools[0, 0])
    jaws = labels[:, tip_column - 8 :]
    jaws[jaws == 1] = 3
    backend.answer = replace(backend.answer, labels=labels)
    assert len(perceiver.process(truth.image).instruments) == 3
    assert ids(perceiver.process(truth.image, 0.16)) == [1, 2]
