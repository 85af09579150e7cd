from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from surg_perception.camera.calibration import CameraInfo, from_camera_info, unit
from surg_perception.camera.calibration_files import load_calibration
from surg_perception.errors import UserError
from surg_perception.messages.camera_info import info_topic, is_rectified

SIZE = (1280, 720)
K = np.array([[900.0, 0, 650], [0, 905, 350], [0, 0, 1]])
D = np.array([-0.3, 0.1, 0.001, 0.002, 0.0])
R, T = cv2.Rodrigues(np.array([0.01, 0.04, -0.01]))[0], np.array([-0.005, 0.0002, 0.0001])
POINTS = np.array([[0.0, 0.0, 0.1], [0.05, 0.03, 0.08], [-0.04, 0.02, 0.07]])


def stereo_infos():
    turns_and_projections = cv2.stereoRectify(K, D, K, D, SIZE, R, T[:, None])[:4]
    return [
        CameraInfo(
            SIZE,
            "plumb_bob",
            *(tuple(m.ravel().tolist()) for m in (D, K, *turns_and_projections[i::2])),
        )
        for i in (0, 1)
    ]


def ros_yaml(info):
    names = "distortion_coefficients", "camera_matrix", "rectification_matrix", "projection_matrix"
    matrices = {
        name: {"data": list(getattr(info, key))} for name, key in zip(names, "dkrp", strict=True)
    }
    return yaml.safe_dump({"image_width": 1280, "image_height": 720} | matrices)


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ("plumb_bob", tuple(D)),
        ("rational_polynomial", (0.2, 0.1, 0, 0, 0, 0.5, 0.1, 0)),
        ("equidistant", (0.05, 0.01, 0, 0)),
        ("", ()),
    ],
)
def test_rays_undo_each_distortion_model(model, terms):
    lens = replace(stereo_infos()[0], model=model, d=terms).lens(False)
    assert lens.rays(lens.project(POINTS)) == pytest.approx(unit(POINTS), abs=1e-5)


def test_binning_and_a_region_move_the_pixels():
    whole = stereo_infos()[0]
    part = replace(whole, binning=(2, 2), region=(100, 40, 800, 600)).lens(False)
    assert part.size == (400, 300)
    expected = (whole.lens(False).project(POINTS) - (100, 40) + 0.5) / 2 - 0.5
    assert part.project(POINTS) == pytest.approx(expected)


def test_raw_and_rectified_pictures_give_the_same_geometry():
    raw, rectified = (from_camera_info(*stereo_infos(), flag) for flag in (False, True))
    assert raw.right.rotation == pytest.approx(R, abs=1e-6)
    assert raw.right.centre == pytest.approx(-R.T @ T, abs=1e-7)
    left = rectified.left.project(POINTS)
    right = rectified.right.lens.project(POINTS @ R.T + T)
    assert left[:, 1] == pytest.approx(right[:, 1], abs=1e-3)
    assert rectified.left.rays(left) == pytest.approx(unit(POINTS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": (0.0,) * 9}, "not calibrated"),
        ({"model": "omni"}, "unknown distortion model 'omni'"),
        ({"d": (np.nan,) * 5}, "not finite"),
    ],
)
def test_a_useless_camera_info_is_named(change, cause):
    with pytest.raises(UserError, match=cause):
        replace(stereo_infos()[0], **change).lens(False)


@pytest.mark.parametrize("form", ["ros", "metres.yml", "millimetres.xml", "metres.json"])
def test_files_of_ros_and_of_opencv(tmp_path, form):
    path, second = tmp_path / form, None
    if form == "ros":
        second = tmp_path / "right.yaml"
        for file, info in zip((path, second), stereo_infos(), strict=True):
            file.write_text("\ufeff" + ros_yaml(info), newline="\r\n")
    else:
        file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        shift = T[:, None] * (1000 if "milli" in form else 1)
        for name, matrix in {"M1": K, "D1": D, "M2": K, "D2": D, "R": R, "T": shift}.items():
            file.write(name, np.atleast_2d(matrix))
        file.release()
    calibration = load_calibration(path, second, False)
    assert calibration.left.matrix == pytest.approx(K)
    assert calibration.right.centre == pytest.approx(-R.T @ T, abs=1e-7)
    with pytest.raises(UserError, match="calibration"):
        calibration.left.check_fits((640, 480))


@pytest.mark.parametrize(
    "text", ["", "a: [", "image_width: 3", "%YAML:1.0\nK: !!opencv-matrix\n  rows: x"]
)
def test_a_wrong_file_is_named(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=r"calibration .*c\.yaml: \S"):
        load_calibration(tmp_path / "c.yaml", None, False)


def test_topic_names():
    assert info_topic("/rig/left/image_raw/compressed") == "/rig/left/camera_info"
    names = "/a/image_rect_color/compressed", "/rect/image_raw", "/a/image_corrected"
    assert list(map(is_rectified, names)) == [True, False, False]
