"""The real perception node and the example servo, in closed loop with a simulated arm."""

import json
import os
import tempfile
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Point, PointStamped, PoseStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, Joy
from std_msgs.msg import Header, String
from tqdm import tqdm

from surg_perception.arrays import Image as Picture
from surg_perception.drawing.servo import Sample, draw_servo, error_plot
from surg_perception.errors import UserError
from surg_perception.files import require_empty_folder, write_picture
from surg_perception.launching.isolation import private_domain
from surg_perception.launching.plan import NodePlan, Options, large_frame_environment, plan_nodes
from surg_perception.launching.session import running
from surg_perception.messages.arms import kinematics_topic, pose_stamped, read_arm_pose
from surg_perception.messages.camera_info import camera_info_message
from surg_perception.messages.images import IMAGE_TYPE, Message, image_fields
from surg_perception.robot.hand_eye import write_hand_eye
from surg_perception.robot.kinematics import ArmPose
from surg_perception.ros.runtime import make, tool_node
from surg_perception.simulation.arm import SimulatedArm
from surg_perception.simulation.phantom.endoscope import Endoscope
from surg_perception.sources.video_writer import VideoWriter

REPORT_VERSION = 1
_ARM = "PSM1"
_SIZE = 640, 360
_START = np.array([0.02, 0.012, 0.075])
_GOALS = np.array([[-0.004, 0.006, 0.07], [0.014, 0.002, 0.08]])
_GOAL_S = 6.0  # time allowed for each goal
_CALIBRATION_ERROR_M, _CALIBRATION_ERROR_DEG = np.array([0.005, -0.005, 0.003]), 2.0
_KINEMATIC_ERROR_M = 0.003
_KINEMATICS_PERIOD_S, _FRAME_PERIOD_S = 0.02, 0.07
_START_TIMEOUT_S = 180.0  # until the first command; TensorRT may build an engine
_TIMEOUT_S = 1.5  # the cameras are rendered on the same cores, so their frames are slow


class _Rig:
    """The arm, its stereo endoscope, and an operator who sets goals and holds the dead-man."""

    def __init__(self, node: Node, scope: Endoscope, arm: SimulatedArm) -> None:
        self.status, self.poses = "not started", ""
        self.seconds = 0.0  # simulated time since the first command
        self._has_moved = False
        self._node, self._scope, self._arm = node, scope, arm
        self._tip, self._started = _START, time.monotonic()
        self._command: ArmPose | None = None
        self._measured = node.create_publisher(PoseStamped, kinematics_topic(_ARM), 5)
        self._pedal = node.create_publisher(Joy, "dead_man", 1)
        self._goal = node.create_publisher(PointStamped, "goal", 1)
        self._cameras = [
            (
                node.create_publisher(Image, f"{side}image_raw", 2),
                node.create_publisher(CameraInfo, f"{side}camera_info", 2),
                info,
            )
            for side, info in (("right/", scope.right_info), ("", scope.left_info))
        ]
        node.create_subscription(PoseStamped, "servo_cp", self._on_command, 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(String, "tip_servo/status", self._on_status, latched)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 1)
        node.create_timer(_KINEMATICS_PERIOD_S, self._step)

    @property
    def goal_number(self) -> int:
        return min(int(self.seconds / _GOAL_S), len(_GOALS) - 1)

    def _on_command(self, message: Message) -> None:
        self._command = read_arm_pose(message)

    def _on_status(self, message: Message) -> None:
        self.status = message.data

    def _on_diagnostics(self, message: Message) -> None:
        self.poses = next((v.value for v in message.status[0].values if v.key == "poses"), "")

    def _header(self) -> Message:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id="camera")

    def _step(self) -> None:
        age, header = time.monotonic() - self._started, self._header()
        if self._command is not None:
            self._tip, self._command = self._arm.reached(self._command, age), None
            self._has_moved = True
        if self._has_moved:
            self.seconds += _KINEMATICS_PERIOD_S
        measured = pose_stamped(self._arm.measured_cp(self._tip, age), make)
        measured.header.stamp = header.stamp
        self._measured.publish(measured)
        self._pedal.publish(Joy(header=header, buttons=[1]))
        x, y, z = _GOALS[self.goal_number].tolist()
        self._goal.publish(PointStamped(header=header, point=Point(x=x, y=y, z=z)))

    def send_frames(self) -> tuple[Picture, Sample]:
        """Returns the left picture, and the truth at that moment."""
        tip, header, number = self._tip, self._header(), self.goal_number
        error_mm = 1000 * float(np.linalg.norm(tip - _GOALS[number]))
        sample = Sample(self.seconds, number, error_mm)
        tools = [self._arm.holding(tip)]
        pictures = self._scope.right(tools), self._scope.left(tools).image
        for picture, (images, infos, info) in zip(pictures, self._cameras, strict=True):
            infos.publish(camera_info_message(info, header, make))
            images.publish(make(IMAGE_TYPE, **image_fields(picture, header)))
        return pictures[1], sample


def run_servo_demo(options: Options, out: Path) -> str:
    """Leaves a video, a plot and a report in `out`, and returns what to tell the user."""
    if options.source:
        raise UserError("--servo moves a simulated arm, so it takes no recording")
    require_empty_folder(out)
    cv2.setNumThreads(0)
    scope = Endoscope(_SIZE)
    rotation = Rotation.from_euler("xyz", [30, -50, 100], degrees=True)
    arm = SimulatedArm(_ARM, scope.phantom.tools_at(0)[1], rotation, _KINEMATIC_ERROR_M, 0.05)
    tilt = Rotation.from_euler("z", _CALIBRATION_ERROR_DEG, degrees=True)
    wrong = replace(arm, base_rotation=tilt * rotation).hand_eye
    wrong = wrong.model_copy(
        update={"translation": tuple((arm.tool.port + _CALIBRATION_ERROR_M).tolist())}
    )
    write_hand_eye(file := (out / "hand_eye.yaml").absolute(), _ARM, wrong)
    uncorrected = arm.measured_cp(_GOALS[0], 0).point(np.array(wrong.tip_offset))
    uncorrected_mm = 1000 * float(np.linalg.norm(uncorrected - wrong.to_base(_GOALS[0])))

    samples = _run(replace(options, arms=_ARM, hand_eye=str(file)), scope, arm, out)
    write_picture(out / "error.png", error_plot(samples, len(_GOALS) * _GOAL_S, uncorrected_mm))
    finals = {sample.goal: round(sample.error_mm, 2) for sample in samples}
    report = {
        "format_version": REPORT_VERSION,
        "uncorrected_error_mm": round(uncorrected_mm, 2),
        "final_errors_mm": list(finals.values()),
        "errors": [[round(sample.time, 2), round(sample.error_mm, 2)] for sample in samples],
    }
    (out / "report.json").write_text(json.dumps(report) + "\n")
    return (
        f"error at each goal: {', '.join(f'{error:.1f} mm' for error in finals.values())}; "
        f"without vision it would be {uncorrected_mm:.1f} mm\n"
        f"wrote servo.mp4, error.png and report.json in {out}"
    )


def _run(options: Options, scope: Endoscope, arm: SimulatedArm, out: Path) -> list[Sample]:
    namespace, duration = f"demo_{os.getpid()}", len(_GOALS) * _GOAL_S
    parameters = {"arm": _ARM, "hand_eye": options.hand_eye, "timeout_s": _TIMEOUT_S}
    remappings = [("measured_cp", kinematics_topic(_ARM))]
    samples: list[Sample] = []
    with private_domain(), tempfile.TemporaryFile("w+") as log:
        perception = plan_nodes(replace(options, namespace=namespace))[0]
        nodes = perception, NodePlan("tip_servo", namespace, [], parameters, remappings)
        os.environ |= large_frame_environment()
        with (
            running(nodes, log=log) as session,
            tool_node("robot", namespace) as (node, executor),
            closing(VideoWriter(out / "servo.mp4")) as video,
            tqdm(desc="servo", total=round(duration), unit="s", disable=None, leave=False) as bar,
        ):
            rig, done = _Rig(node, scope, arm), threading.Event()
            deadline = time.monotonic() + _START_TIMEOUT_S

            def spin() -> None:
                while not done.is_set():
                    executor.spin_once(timeout_sec=0.05)

            spinner = threading.Thread(target=spin)
            spinner.start()
            try:
                while (status := session.exit_status()) is None and rig.seconds < duration:
                    started = time.monotonic()
                    if not rig.seconds and started > deadline:
                        raise UserError(f"the servo has {rig.status} (poses: {rig.poses})")
                    picture, sample = rig.send_frames()
                    if rig.seconds:
                        samples.append(sample)
                        goal = scope.calibration.left.project(_GOALS[sample.goal])
                        video.write(draw_servo(picture, goal, sample, rig.status), started)
                    bar.update(int(rig.seconds) - bar.n)
                    time.sleep(max(0, started + _FRAME_PERIOD_S - time.monotonic()))
            finally:
                done.set()
                spinner.join()
        if status or not samples:
            log.seek(0)
            last = "".join(log.readlines()[-1:]).strip().removeprefix("error: ")
            raise UserError(last if status else "stopped before the arm moved")
    return samples
