"""Which nodes start, and how: shared by the launch file, `run` and `demo`.

The launch file imports this under the system's Python, so it needs the standard library alone.
"""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from surg_perception.errors import UserError
from surg_perception.installation import config_folder
from surg_perception.launching.discovery import local_discovery_environment
from surg_perception.parameters.source import URL_VARIABLE, is_camera, public_name

INSUFFLATORS = ("none", "sim", "external")
_USER_ERROR = 2  # a node's exit status
_NAME = re.compile(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?", re.ASCII)
_FAST_DDS_2_PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_3_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE"
_FAST_DDS_2_RELEASES = ("humble", "iron", "jazzy")
_MALLOC_THRESHOLD = str(256 * 2**20)  # above any frame, so that malloc reuses frame buffers

ARGUMENTS = {
    "image": "The camera's topic. Its `compressed` sub-topic is used if it has no publisher.",
    "right_image": "The right camera's topic, for stereo.",
    "calibration": "A calibration file, for cameras that publish none.",
    "arms": "A robot's arms, such as PSM1,PSM2, whose tips are published in their base frames.",
    "hand_eye": "The file that `surg-perception hand-eye` wrote for those arms.",
    "namespace": "A namespace for every node and topic.",
    "params_file": "Parameters, on top of config/perception.yaml.",
    "model": "A model bundle's folder. Empty: the shipped model.",
    "backend": "auto, tensorrt, cuda or cpu. Empty: as the parameters say.",
    "workspace": "patient, or bench: no view is out of body, and no picture is hidden.",
    "source": "A V4L2 device, an RTSP or HTTP URL, a video, bag or frame folder, or `phantom`.",
    "use_sim_time": "Follow /clock. A recording then keeps its stamps, and sends /clock.",
    "insufflator": "none, sim or external.",
    "console": "Serve the live page, on loopback.",
}


@dataclass(frozen=True)
class Options:
    image: str = "image_raw"
    right_image: str = ""
    calibration: str = ""
    arms: str = ""
    hand_eye: str = ""
    namespace: str = ""
    params_file: str = ""
    model: str = ""
    backend: str = ""
    workspace: str = ""
    source: str = ""
    use_sim_time: bool = False
    insufflator: str = "none"
    console: bool = False


@dataclass(frozen=True)
class NodePlan:
    executable: str
    namespace: str
    parameter_files: list[Path]
    parameters: dict[str, object]  # these win over the files
    remappings: list[tuple[str, str]] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def module(self) -> str:
        name = "console.live.main" if self.executable == "console" else f"ros.{self.executable}"
        return f"surg_perception.{name}"

    def ends_the_others(self, exit_status: int) -> bool:
        """Any node's end does, except the console's, unless that refused to start."""
        return self.executable != "console" or exit_status == _USER_ERROR


def large_frame_environment() -> dict[str, str]:
    """Variables that speed up large frames on DDS, except those that the user has set."""
    wanted = {
        "MALLOC_MMAP_THRESHOLD_": _MALLOC_THRESHOLD,
        "MALLOC_TRIM_THRESHOLD_": _MALLOC_THRESHOLD,
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin on the network's cores
    }
    release = os.environ.get("ROS_DISTRO") or "jazzy"  # the pip install's wheels name none
    read, other = _FAST_DDS_2_PROFILE, _FAST_DDS_3_PROFILE
    if release not in _FAST_DDS_2_RELEASES:
        read, other = other, read
    wanted[read] = os.environ.get(other) or str(config_folder() / "fastdds.xml")
    return {name: value for name, value in wanted.items() if name not in os.environ}


def plan_nodes(options: Options) -> list[NodePlan]:
    check_options(options)
    files = [config_folder() / "perception.yaml"]
    if options.params_file:
        files.append(Path(options.params_file).expanduser())
        if not files[-1].is_file():
            raise UserError(f"no such parameter file: {options.params_file}")

    def node(executable: str, camera: bool = False, **parameters: object) -> NodePlan:
        given = {name: value for name, value in parameters.items() if value != ""}
        if options.use_sim_time:
            given["use_sim_time"] = True
        topics = {"image_raw": options.image, "right/image_raw": options.right_image}
        remappings = [(name, to) for name, to in topics.items() if camera and to not in ("", name)]
        environment = large_frame_environment() if camera else {}
        if given.get("real_device"):
            environment |= local_discovery_environment()  # whoever finds it can move gas
        return NodePlan(executable, options.namespace, files, given, remappings, environment)

    nodes = [
        node(
            "perception",
            camera=True,
            model=options.model,
            backend=options.backend,
            workspace=options.workspace,
            calibration=options.calibration,
            arms=options.arms,
            hand_eye=options.hand_eye,
        ),
        node("smoke_evacuation", real_device=options.insufflator == "external"),
    ]
    if options.insufflator == "sim":
        nodes.append(node("insufflator_sim"))
    if options.console:
        nodes.append(replace(node("console"), environment=large_frame_environment()))
    if is_camera(options.source):
        capture = node("capture", camera=True, source=public_name(options.source))
        secret = {URL_VARIABLE: options.source}
        nodes.append(replace(capture, environment=capture.environment | secret))
    elif options.source:
        nodes.append(node("player", camera=True, source=options.source))
    return nodes


def check_options(options: Options) -> None:
    if options.insufflator not in INSUFFLATORS:
        raise UserError(f"insufflator must be none, sim or external, not {options.insufflator!r}")
    is_recording = bool(options.source) and not is_camera(options.source)
    if options.insufflator == "external" and (is_recording or options.use_sim_time):
        raise UserError(
            "a recording must not drive a real device: external takes only a camera as its source, "
            "and refuses use_sim_time"
        )
    if is_camera(options.image) or is_camera(options.right_image):
        raise UserError("image names a ROS topic; give a device or a URL as source")
    for name in ("image", "right_image", "namespace"):
        if not _NAME.fullmatch(getattr(options, name)):
            raise UserError(f"{name} is not a valid ROS name: {getattr(options, name)!r}")
