"""What passes between the camera, the controller and the device. Times are steady seconds."""

from dataclasses import dataclass
from enum import Enum

from surg_perception.smoke.reading import Smoke


class Mode(str, Enum):
    AUTO = "auto"
    OFF = "off"
    MANUAL = "manual"


@dataclass(frozen=True)
class DeviceState:
    sender_id: str
    sequence: int
    pressure_mmhg: float
    set_point_mmhg: float
    inflow_l_per_min: float
    evacuation_l_per_min: float
    max_evacuation_l_per_min: float
    faults: tuple[str, ...] = ()
    simulated: bool = False


@dataclass(frozen=True)
class SmokeReport:
    smoke: Smoke
    sender_id: str
    received: float
    delay: float = 0.0  # how old its stamp was when it came


@dataclass(frozen=True)
class DeviceReport:
    state: DeviceState
    received: float
    delay: float = 0.0

    @property
    def sender_id(self) -> str:
        return self.state.sender_id


@dataclass(frozen=True)
class Command:
    evacuation_l_per_min: float
    inflow_l_per_min: float
    reason: str
    state_sender_id: str
    state_sequence: int
    valid_for: float  # from when the device sent that state
