"""A FrameResult as the JSON object of `predict` and `replay`."""

from typing import Any

from surg_perception.arrays import Point
from surg_perception.instruments.instrument import Instrument
from surg_perception.pipeline import FrameResult

FORMAT_VERSION = 1


def result_object(result: FrameResult) -> dict[str, Any]:
    smoke = result.smoke
    return {
        "format_version": FORMAT_VERSION,
        "view": result.view.value,
        "smoke": {
            "probability": round(smoke.probability, 4),
            "level": round(smoke.level, 4),
            "valid": smoke.valid,
        },
        "gauze": [
            {
                "box": piece.box,
                "centroid": _rounded(piece.centroid, 2),
                "area": piece.area,
                "score": round(piece.score, 4),
            }
            | _identity(piece.track_id)
            for piece in result.gauze
        ],
        "instruments": [
            {
                "label": instrument.label,
                "type": instrument.type,
                "score": round(instrument.score, 4),
                "box": instrument.box,
                "tip": _rounded(instrument.tip, 2),
                "direction": _rounded(instrument.direction, 4),
            }
            | _identity(instrument.track_id)
            | _motion_and_pose(instrument)
            for instrument in result.instruments
        ],
        "predicted": [
            {"track_id": tool.track_id, "type": tool.type, "tip": _rounded(tool.tip, 2)}
            for tool in result.predicted
        ],
    }


def _motion_and_pose(instrument: Instrument) -> dict[str, Any]:
    found: dict[str, Any] = {"velocity": _rounded(instrument.velocity, 1), "pose": None}
    if (pose := instrument.pose) is None:
        return found | {"why_no_pose": instrument.why_no_pose}
    found["pose"] = {
        "method": pose.method,
        "position": pose.position.round(6).tolist(),
        "axis": pose.axis.round(4).tolist(),
        "covariance": [float(f"{value:.4g}") for value in pose.covariance.ravel()],
    }
    return found


def _identity(track_id: int) -> dict[str, int]:
    return {"track_id": track_id} if track_id else {}


def _rounded(point: Point | None, digits: int) -> list[float] | None:
    return None if point is None else [round(value, digits) for value in point]
