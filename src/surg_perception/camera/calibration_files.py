"""Calibrations as ROS's camera_calibration and OpenCV's FileStorage save them."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from surg_perception.arrays import Floats
from surg_perception.camera.calibration import (
    Calibration,
    CameraInfo,
    Lens,
    RightCamera,
    from_camera_info,
    in_metres,
)
from surg_perception.errors import UserError, one_line

_MATRIX_NAMES = ("M1", "K1", "cameraMatrix1", "camera_matrix", "cameraMatrix", "K")
_DISTORTION_NAMES = ("D1", "distCoeffs1", "distortion_coefficients", "distCoeffs", "D")


def load_calibration(path: Path, right_path: Path | None, rectified: bool) -> Calibration:
    """ROS keeps a pair in two files, and OpenCV in one."""
    try:
        text = path.expanduser().read_bytes().decode("utf-8-sig")
        if "opencv-matrix" not in text:
            right = _ros_file(right_path.expanduser().read_bytes()) if right_path else None
            calibration = from_camera_info(_ros_file(text), right, rectified)
            if right and not calibration.right:
                raise UserError(f"{right_path} has no baseline in its projection_matrix")
            return calibration
        if rectified or right_path:
            raise UserError("an OpenCV file describes raw pictures, and a whole pair")
        return _opencv_file(text)
    except KeyError as error:
        raise UserError(f"calibration {path}: {error.args[0]} is missing") from error
    except (UserError, ValueError, TypeError, yaml.YAMLError, cv2.error, SystemError) as error:
        raise UserError(f"calibration {path}: {one_line(error.__cause__ or error)}") from error


def _ros_file(text: str | bytes) -> CameraInfo:
    fields: Any = yaml.safe_load(text)
    if not isinstance(fields, dict):
        raise UserError("it is neither ROS's YAML nor OpenCV's")
    names = "distortion_coefficients", "camera_matrix", "rectification_matrix", "projection_matrix"
    d, k, r, p = (tuple(map(float, fields[name]["data"])) for name in names)
    size = int(fields["image_width"]), int(fields["image_height"])
    return CameraInfo(size, fields.get("distortion_model", "plumb_bob"), d, k, r, p)


def _opencv_file(text: str) -> Calibration:
    file = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    width, height, fisheye = (
        int(file.getNode(name).real()) for name in ("image_width", "image_height", "fisheye_model")
    )

    def matrix(*names: str) -> Floats:
        for name in names:
            if not file.getNode(name).empty():
                return np.asarray(file.getNode(name).mat(), float)
        raise KeyError(" or ".join(names))

    def lens(intrinsics: Floats, distortion: Floats) -> Lens:
        model = "plumb_bob" if distortion.size <= 5 else "rational_polynomial"
        size = (width, height) if width and height else None
        return Lens(
            intrinsics.reshape(3, 3), size, distortion.ravel(), "equidistant" if fisheye else model
        )

    left = lens(matrix(*_MATRIX_NAMES), matrix(*_DISTORTION_NAMES))
    if file.getNode("T").empty():
        return Calibration(left)
    right = lens(matrix("M2", "K2", "cameraMatrix2"), matrix("D2", "distCoeffs2"))
    rotation = matrix("R")
    rotation = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    centre = -rotation.T @ in_metres(matrix("T").reshape(3))
    return Calibration(left, RightCamera(right, rotation, centre))
