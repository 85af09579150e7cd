"""The base of nodes that move an arm: it stops without the dead-man switch or fresh inputs."""

import math
import time
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

from surg_perception.messages.arms import POSE_TYPE, pose_stamped, read_arm_pose
from surg_perception.messages.images import Message, seconds
from surg_perception.robot.kinematics import ArmPose
from surg_perception.ros.runtime import make, message_class

PERIOD_S = 0.02
# A goal may run ahead of a slow or blocked arm by this many seconds of motion.
MAX_LEAD_S = 0.2
MOVING = "moving"


class StopError(Exception):
    """Why the arm must not move now."""


class ServoNode(Node):
    """Sends `next_goal` to `servo_cp`, only while button 0 of `dead_man` is held and repeated.

    Otherwise it sends nothing, and a CRTK arm holds its place. `~/status` and the log say why.
    """

    def __init__(self, name: str, topics: dict[str, str]) -> None:
        """`topics` are the message types of further inputs, by name."""
        super().__init__(name)
        self._timeout_s = self.positive_parameter("timeout_s", 0.25)
        self._latest: dict[str, tuple[Message, float]] = {}
        self._goal: ArmPose | None = None
        self._status = ""
        inputs = {"dead_man": "sensor_msgs/msg/Joy", "measured_cp": POSE_TYPE} | topics
        for topic, kind in inputs.items():
            self.listen(topic, kind)
        self._servo = self.create_publisher(message_class(POSE_TYPE), "servo_cp", 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._statuses = self.create_publisher(
            message_class("std_msgs/msg/String"), "~/status", latched
        )
        self.create_timer(PERIOD_S, self._step, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def next_goal(self, measured: ArmPose, goal: ArmPose) -> ArmPose:
        """The goal one period after `goal`, at first the measured pose. May raise StopError."""
        raise NotImplementedError

    def listen(self, topic: str, kind: str) -> None:
        keep = partial(self._keep, topic)
        self.create_subscription(message_class(kind), topic, keep, qos_profile_sensor_data)

    def positive_parameter(self, name: str, default: float) -> float:
        value = float(self.declare_parameter(name, default).value)
        if not 0 < value < math.inf:
            raise SystemExit(f"error: {name} must be above 0, not {value}")
        return value

    def latest(self, topic: str) -> Message:
        if topic not in self._latest:
            raise StopError(f"nothing on {self.resolve_topic_name(topic)}")
        return self._latest[topic][0]

    def fresh(self, topic: str) -> Message:
        """The latest message, if both its arrival and its stamp are recent."""
        message = self.latest(topic)
        silence = time.monotonic() - self._latest[topic][1]
        age = self.get_clock().now().nanoseconds / 1e9 - seconds(message.header.stamp)
        if max(silence, abs(age)) > self._timeout_s:
            raise StopError(f"{self.resolve_topic_name(topic)} is stale")
        return message

    def fresh_pose(self, topic: str) -> ArmPose:
        if (pose := read_arm_pose(self.fresh(topic))) is None:
            raise StopError(f"{self.resolve_topic_name(topic)} is not a valid pose")
        return pose

    def _keep(self, topic: str, message: Message) -> None:
        self._latest[topic] = message, time.monotonic()

    def _step(self) -> None:
        try:
            measured = self.fresh_pose("measured_cp")
            goal = self.next_goal(measured, self._goal or measured)
            # Checked last, so that other problems are reported before the switch is pressed.
            if list(self.fresh("dead_man").buttons[:1]) != [1]:
                raise StopError("the dead-man switch is not held")
        except StopError as reason:
            self._goal = None
            self._report(f"stopped: {reason}")
            return
        self._goal = goal
        self._servo.publish(pose_stamped(goal._replace(stamp=measured.stamp), make))
        self._report(MOVING)

    def _report(self, status: str) -> None:
        if status != self._status:
            self._status = status
            self.get_logger().info(status)
            self._statuses.publish(message_class("std_msgs/msg/String")(data=status))
