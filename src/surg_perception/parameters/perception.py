"""The perception node's parameters, which are also the arguments of `Perceiver`."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from surg_perception.parameters.arms import ArmSettings
from surg_perception.settings import Settings

BackendChoice = Literal["auto", "tensorrt", "cuda", "cpu"]
Task = Literal["gauze", "instruments", "smoke", "scene"]
Workspace = Literal["patient", "bench"]
ALL_TASKS: tuple[Task, ...] = get_args(Task)


class RigSettings(Settings):
    calibration: str = Field(
        "", description="ROS's or OpenCV's calibration file, used in place of camera_info."
    )
    right_calibration: str = Field(
        "", description="The right camera's file, or OpenCV's extrinsics."
    )
    pictures: Literal["auto", "raw", "rectified"] = Field(
        "auto", description="`auto`: rectified if the topic is named like `image_rect`."
    )
    stereo_tolerance_s: float = Field(
        0.02, gt=0, le=0.1, description="Largest difference of a stereo pair's stamps."
    )


class PoseSettings(Settings):
    shaft_diameter_mm: float = Field(
        0.0, ge=0, le=20, description="Needed for poses from one camera. 0: not known, so none."
    )
    shaft_types: tuple[str, ...] = Field(
        ("grasper", "bipolar", "hook", "scissors", "irrigator", "other"),
        description="The types that have that diameter, and no wrist.",
    )
    rigid_instruments: bool = Field(
        False, description="No instrument has a wrist, so one camera's poses may be surer."
    )


class ThresholdSettings(Settings):
    """These may change while the node runs. Each that is not set is the model's own."""

    instrument_score: float | None = Field(
        None, gt=0, lt=1, description="Lowest score of an instrument."
    )
    instrument_area: float | None = Field(
        None, gt=0, lt=1, description="Smallest instrument, as a share of the field of view."
    )
    tip_score: float | None = Field(None, gt=0, lt=1, description="Lowest score of a tip.")
    type_score: float | None = Field(
        None, gt=0, lt=1, description="Score under which an instrument's type is `other`."
    )
    gauze_score: float | None = Field(None, gt=0, lt=1, description="Lowest score of gauze.")
    gauze_area: float | None = Field(
        None, gt=0, lt=1, description="Smallest piece of gauze, as a share of the field of view."
    )


class PerceptionSettings(ArmSettings, ThresholdSettings, PoseSettings, RigSettings):
    workspace: Workspace = Field(
        "patient", description="`bench`: no view is out of body, and no picture is hidden."
    )
    model: str = Field("", description="A model bundle's folder. Empty: the shipped model.")
    backend: BackendChoice = Field("auto", description="What runs the network.")
    tasks: tuple[Task, ...] = Field(
        ALL_TASKS, min_length=1, description="What is published, if the model has it."
    )
    close_ups: bool = Field(
        True, description="On a bench, run the network again round the tip of a small instrument."
    )
    camera_timeout_s: float = Field(
        1.0, ge=0.1, le=10, description="Silence after which the view is published as no picture."
    )
    blank_out_of_body: bool = Field(
        True, description="Hide pictures that are not surely from inside a body."
    )
    crop: tuple[int, ...] = Field(
        (),
        description="x0, y0, x1, y1 of the picture among menus. Results keep the frame's pixels.",
    )

    @field_validator("crop")
    @classmethod
    def _is_a_box(cls, box: tuple[int, ...]) -> tuple[int, ...]:
        if box and (len(box) != 4 or min(box) < 0 or min(box[2] - box[0], box[3] - box[1]) < 16):
            raise ValueError("must be x0, y0, x1, y1, and at least 16 pixels a side")
        return box
