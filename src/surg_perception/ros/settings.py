"""Each node's parameters."""

from pydantic import Field

from surg_perception.camera.rig import RigSettings
from surg_perception.evacuation.settings import ControllerSettings
from surg_perception.evacuation.simulator import SimulatorSettings
from surg_perception.instruments.pose import PoseSettings
from surg_perception.model.backends import BackendChoice
from surg_perception.model.bundle import Task
from surg_perception.pipeline import ALL_TASKS
from surg_perception.settings import Settings


class PerceptionSettings(PoseSettings, RigSettings):
    model: str = Field("", description="A model bundle's folder. Empty: the shipped model.")
    backend: BackendChoice = Field("auto", description="What runs the network.")
    tasks: tuple[Task, ...] = Field(
        ALL_TASKS, min_length=1, description="What is published, if the model has it."
    )
    camera_timeout_s: float = Field(
        1.0, ge=0.1, le=10, description="Silence after which the view is published as no picture."
    )
    blank_out_of_body: bool = Field(
        True, description="Black out the overlay while the camera is outside the body."
    )


class PlayerSettings(Settings):
    source: str = Field("", description="A video, bag or frame folder, or `phantom`.")
    topic: str = Field("", description="The camera's topic in a bag that has several.")
    right: str = Field(
        "", description="The right camera: a topic in the bag, a second video, or `side-by-side`."
    )
    loop: bool = Field(False, description="Start again at the end, and never finish.")
    speed: float = Field(1.0, ge=0.01, le=100, description="Times the recorded rate.")
    phantom_s: float = Field(40.0, gt=0, le=86400, description="How long the phantom plays.")


NODE_SETTINGS: dict[str, type[Settings]] = {
    "perception": PerceptionSettings,
    "smoke_evacuation": ControllerSettings,
    "insufflator_sim": SimulatorSettings,
    "player": PlayerSettings,
}
