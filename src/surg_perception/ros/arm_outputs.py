"""Reads each arm's `measured_cp`, and answers it with the corrected tip."""

import math
import time
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import String

from surg_perception.messages.arms import (
    POSE_TYPE,
    POSE_WITH_COVARIANCE_TYPE,
    TF_TYPE,
    VALID,
    kinematics_topic,
    pose_stamped,
    read_arm_pose,
    tip_transform,
    with_covariance,
)
from surg_perception.messages.images import Message
from surg_perception.robot.arms import Arms
from surg_perception.ros.runtime import BaseNode, make, message_class

_TF_QUEUE_DEPTH = 100


class ArmOutput:
    """One arm's topics. A tip that is not valid is not published, and `status` says why."""

    def __init__(self, node: BaseNode[Any], arms: Arms, name: str) -> None:
        self.name, self.status = name, ""
        self._node, self._arms = node, arms
        self._topic = kinematics_topic(name)
        self._heard = -math.inf
        self._tip = node.publisher(POSE_TYPE, f"instruments/{name}/tip")
        self._with_covariance = node.publisher(
            POSE_WITH_COVARIANCE_TYPE, f"instruments/{name}/tip_with_covariance"
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._statuses = node.create_publisher(String, f"instruments/{name}/status", latched)
        self._frames = None
        if find_spec("tf2_msgs"):  # a ROS installation may be built without tf2
            self._frames = node.create_publisher(message_class(TF_TYPE), "/tf", _TF_QUEUE_DEPTH)
        node.create_subscription(PoseStamped, self._topic, self._answer, qos_profile_sensor_data)
        timeout = node.settings.arm_timeout_s
        node.every(timeout / 2, partial(self._check_for_silence, timeout))

    @property
    def problem(self) -> str:
        return "" if self.status == VALID else f"{self.name}: {self.status}"

    def _answer(self, measured: Message) -> None:
        pose = read_arm_pose(measured)
        if pose is None or (tip := self._arms.add(self.name, pose)) is None:
            return
        self._heard = time.monotonic()
        self._report(tip.why_not_valid or VALID)
        if tip.pose is None or tip.covariance is None:
            return
        message = pose_stamped(tip.pose, make)
        message.header = measured.header
        self._tip.publish(message)
        if self._with_covariance.get_subscription_count():
            self._with_covariance.publish(with_covariance(message, tip.covariance, make))
        if self._frames is not None:
            self._frames.publish(
                tip_transform(message, self.name, self._node.get_namespace(), make)
            )

    def _check_for_silence(self, timeout_s: float) -> None:
        if time.monotonic() - self._heard > timeout_s:
            self._report(f"the kinematics are stale: no new, valid pose on {self._topic}")

    def _report(self, status: str) -> None:
        if status != self.status:
            self.status = status
            self._statuses.publish(String(data=status))
            self._node.get_logger().info(f"{self.name}: {status}", throttle_duration_sec=1.0)
