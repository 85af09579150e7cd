"""A stream's calibration, from a file or from what its cameras say."""

from pathlib import Path

from surg_perception.camera.calibration import Calibration, CameraInfo, from_camera_info
from surg_perception.camera.calibration_files import load_calibration
from surg_perception.errors import UserError
from surg_perception.parameters.perception import RigSettings


class Rig:
    def __init__(self, settings: RigSettings, named_rectified: bool) -> None:
        self.rectified = {"auto": named_rectified, "raw": False}.get(settings.pictures, True)
        self.tolerance_s = settings.stereo_tolerance_s
        self._from_file: Calibration | None = None
        self._file_problem = ""
        if settings.calibration:
            right = Path(settings.right_calibration) if settings.right_calibration else None
            try:
                self._from_file = load_calibration(
                    Path(settings.calibration), right, self.rectified
                )
            except UserError as error:
                if not (named_rectified and settings.pictures == "auto"):
                    raise
                self._file_problem = str(error)  # only a topic named as rectified will meet it
        elif settings.right_calibration:
            raise UserError("right_calibration needs calibration too")

    def calibration(self, left: CameraInfo | None, right: CameraInfo | None) -> Calibration:
        """Raises UserError with the reason that there is none."""
        if self._from_file is not None:
            return self._from_file
        if self._file_problem:
            raise UserError(self._file_problem)
        if left is None:
            raise UserError("no camera_info and no calibration file")
        return from_camera_info(left, right, self.rectified)

    def pairs(self, skew: float) -> bool:
        return abs(skew) <= self.tolerance_s

    def unpaired(self) -> UserError:
        return UserError(f"no right frame is stamped within {1000 * self.tolerance_s:g} ms")
