"""On rendered frames, with the true outlines and tips."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scripted import Answer, ScriptedBackend

from surg_perception.camera.frame import Frame, RightView
from surg_perception.evaluation.poses import pose_error
from surg_perception.instruments.pose import UNOBSERVED_VARIANCE
from surg_perception.instruments.shaft import NoPoseError
from surg_perception.instruments.stereo.chain import Chain
from surg_perception.messages.poses import pose_message
from surg_perception.replay.results_bag import make
from surg_perception.simulation.phantom.endoscope import Endoscope
from surg_perception.simulation.phantom.instruments import Tool

RIGID = Tool("grasper", np.array([-0.09, 0.05, 0.02]), np.array([0.005, 0.0, 0.08]), opening=0.1)
WRISTED = replace(RIGID, bend=0.7)


@pytest.fixture(scope="module")
def scope():
    return Endoscope((1280, 720))


@pytest.fixture
def see(scope):
    def see(tool, info=scope.left_info, right=None, diameter=5, change=np.copy, **parameters):
        truth = scope.left([tool])
        backend = ScriptedBackend(Answer.of(truth))
        views = None if right is None else [RightView(lambda: change(right))]
        frame = Frame(change(truth.image), None, info, views, scope.right_info if views else None)
        perceiver = backend.perceiver(shaft_diameter_mm=diameter, **parameters)
        return perceiver.process_frame(frame).instruments[0]

    return see


@pytest.mark.parametrize(
    ("tool", "method"), [(RIGID, "shaft"), (RIGID, "stereo"), (WRISTED, "stereo")]
)
def test_a_pose_is_near_the_truth_and_its_roll_unobserved(see, scope, tool, method):
    right = scope.right([tool]) if method == "stereo" else None
    pose = see(tool, right=right).pose
    assert pose.method == method
    assert np.linalg.norm(pose.position - tool.tip) < 0.03 * 0.08
    assert np.degrees(np.arccos(pose.axis @ tool.shaft_axis)) < 4
    assert np.linalg.eigvalsh(pose.covariance).min() > 0
    assert pose.axis @ pose.covariance[3:, 3:] @ pose.axis == pytest.approx(UNOBSERVED_VARIANCE)
    q = pose_message(pose, make).orientation
    assert Rotation.from_quat([q.x, q.y, q.z, q.w]).apply([0, 0, 1]) == pytest.approx(pose.axis)


def test_what_cannot_be_measured_is_refused_and_2d_goes_on(see, scope):
    blank = np.full((720, 1280, 3), 90, np.uint8)
    other_size = Endoscope((320, 180)).left_info
    refusals = {
        "no calibration": see(RIGID, None),
        "shaft_diameter_mm is not set": see(RIGID, diameter=0),
        "not in shaft_types": see(RIGID, shaft_types=("clipper",)),
        "off the shaft's axis": see(WRISTED),
        "the calibration is for 320x180": see(RIGID, other_size),
        "not found in the right picture": see(RIGID, right=blank),
    }
    for reason, tool in refusals.items():
        assert tool.pose is None
        assert reason in tool.why_no_pose
        assert tool.tip is not None


def is_covered(pose, tool):
    return pose_error(pose, tool.tip, tool.shaft_axis)[3] == 1


def test_stereo_works_on_grey_pictures(see, scope):
    def grey(image):
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)

    pose = see(WRISTED, right=scope.right([WRISTED]), change=grey).pose
    assert np.linalg.norm(pose.position - WRISTED.tip) < 0.003
    assert is_covered(pose, WRISTED)


def test_stereo_keeps_the_tip_when_the_edges_fail(see, scope, monkeypatch):
    def fail(*_):
        raise NoPoseError("the shaft's edges are too faint")

    monkeypatch.setattr("surg_perception.instruments.pose.find_edges", fail)
    pose = see(RIGID, right=scope.right([RIGID])).pose
    assert np.linalg.norm(pose.position - RIGID.tip) < 0.003
    rotation = np.cross(pose.axis, RIGID.shaft_axis)
    assert np.linalg.norm(rotation) < np.radians(20)
    assert rotation @ np.linalg.solve(pose.covariance[3:, 3:], rotation) < 6


def test_a_wrist_that_one_camera_cannot_see_is_inside_the_ellipsoid(see):
    for bend in (-0.45, 0.45):
        tool = replace(RIGID, bend=bend, roll=np.pi / 2, opening=0)
        pose = see(tool).pose
        assert np.linalg.norm(pose.position - tool.tip) > 0.005
        assert is_covered(pose, tool)


def test_a_shadow_taken_for_an_instrument_gets_no_pose(scope):
    truth = scope.left([RIGID])
    shade = 1 - 0.25 * cv2.GaussianBlur(np.float32(truth.instrument_mask > 0), (0, 0), 9)
    left = np.uint8(shade[..., None] * (90, 140, 140))
    right = RightView(lambda: np.roll(left, -40, axis=1))
    frame = Frame(left, None, scope.left_info, [right], scope.right_info)
    (shadow,) = ScriptedBackend(Answer.of(truth)).perceiver().process_frame(frame).instruments
    assert shadow.pose is None
    assert "shadow" in shadow.why_no_pose


def test_a_head_that_fills_the_view_is_not_taken_for_a_shaft():
    scope, backend = Endoscope((640, 360)), ScriptedBackend()
    perceiver, covered = backend.perceiver(shaft_diameter_mm=5, rigid_instruments=True), []
    for time in (0, 2.1, 3.15, 5.25, 6.3, 8.4):
        grasper = scope.phantom.tools_at(time)[0]
        grasper = replace(grasper, tip=grasper.tip * (1, 1, 0.8))
        truth = scope.left([grasper])
        backend.answer = Answer.of(truth)
        tools = perceiver.process_frame(Frame(truth.image, None, scope.left_info)).instruments
        covered += [is_covered(tool.pose, grasper) for tool in tools if tool.pose]
    assert 0 < len(covered) < 6
    assert all(covered)


@pytest.mark.parametrize(
    ("head", "error", "offset"), [(65, 0.1, 0), (80, 0.1, 15 / 80), (80, 10, 0), (80, np.inf, 0)]
)
def test_a_head_is_off_its_shafts_line_only_by_what_the_errors_cannot_explain(head, error, offset):
    chain = Chain(np.zeros((5, 2)), np.array([head, 70, 75, 80, 85]), np.array([error, *[0.1] * 4]))
    assert chain.head_offset() == pytest.approx(offset, abs=0.01)
