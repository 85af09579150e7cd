"""Each node's parameters."""

from surg_perception.parameters.capture import CaptureSettings
from surg_perception.parameters.console import ConsoleSettings
from surg_perception.parameters.evacuation import ControllerSettings
from surg_perception.parameters.perception import PerceptionSettings
from surg_perception.parameters.player import PlayerSettings
from surg_perception.parameters.simulator import SimulatorSettings
from surg_perception.settings import Settings

NODE_SETTINGS: dict[str, type[Settings]] = {
    "perception": PerceptionSettings,
    "smoke_evacuation": ControllerSettings,
    "insufflator_sim": SimulatorSettings,
    "player": PlayerSettings,
    "capture": CaptureSettings,
    "console": ConsoleSettings,
}
