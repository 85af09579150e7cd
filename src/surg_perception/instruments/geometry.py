"""What poses need beside the left picture: a calibration, and the right picture of that time."""

from dataclasses import dataclass

from surg_perception.camera.calibration import Calibration
from surg_perception.camera.frame import Frame, RightView
from surg_perception.camera.rig import Rig
from surg_perception.errors import UserError
from surg_perception.instruments.stereo.pair import RightFrame


@dataclass(frozen=True)
class Geometry:
    """A pair that lacks its right frame has only a `problem`.

    Falling back on one camera would switch a servo between two methods frame by frame.
    """

    calibration: Calibration | None = None
    right: RightFrame | None = None
    problem: str = "no calibration"  # why there is none


def nearest_right(frame: Frame) -> tuple[RightView, float] | None:
    """The right view that is nearest in time, and its stamp minus the left one's."""

    def skew(view: RightView) -> float:
        return 0.0 if view.stamp is None or frame.stamp is None else view.stamp - frame.stamp

    nearest = min(reversed(frame.right_views or ()), key=lambda v: abs(skew(v)), default=None)
    return None if nearest is None else (nearest, skew(nearest))


def geometry_of(frame: Frame, rig: Rig) -> Geometry:
    try:
        calibration = rig.calibration(frame.info, frame.right_info)
        if calibration.right is None or frame.right_views is None:
            return Geometry(calibration)
        nearest = nearest_right(frame)
        if nearest is None or not rig.pairs(nearest[1]):
            raise rig.unpaired()
        return Geometry(calibration, RightFrame(nearest[0].decode(), nearest[1]))
    except UserError as error:
        return Geometry(problem=str(error))
