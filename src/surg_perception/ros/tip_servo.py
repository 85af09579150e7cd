"""An example consumer: drives an arm's tip to a point that is given in the camera's frame.

The goal and the corrected tip reach the base frame through the same hand-eye transform, so that
transform's error cancels, and the kinematics' too. The arm keeps its orientation.
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException

from surg_perception.errors import UserError
from surg_perception.robot.hand_eye import read_arm_hand_eye
from surg_perception.robot.kinematics import ArmPose
from surg_perception.ros.servo_node import MAX_LEAD_S, PERIOD_S, ServoNode, StopError

_GAIN_PER_S = 2.0
_MAX_GOAL_RANGE_M = 0.4


class TipServo(ServoNode):
    def __init__(self) -> None:
        topics = {
            "goal": "geometry_msgs/msg/PointStamped",
            "instruments/detections": "surg_msgs/msg/InstrumentArray",
        }
        super().__init__("tip_servo", topics)
        arm = str(self.declare_parameter("arm", "PSM1").value)
        if not (file := self.declare_parameter("hand_eye", "").value):
            raise UserError("the parameter hand_eye must name the file that perception uses")
        self._hand_eye = read_arm_hand_eye(Path(file), arm)
        self._speed = self.positive_parameter("max_speed_m_per_s", 0.01)
        self._max_error = self.positive_parameter("max_error_mm", 5.0) / 1000
        self._tip_topic = f"instruments/{arm}/tip_with_covariance"
        self.listen(self._tip_topic, "geometry_msgs/msg/PoseWithCovarianceStamped")

    def next_goal(self, measured: ArmPose, goal: ArmPose) -> ArmPose:
        if not self.fresh("instruments/detections").valid:
            raise StopError("the view is not usable")
        tip = self.fresh(self._tip_topic).pose
        if not np.trace(np.reshape(tip.covariance, (6, 6))[:3, :3]) <= self._max_error**2:
            raise StopError("the tip is too uncertain: the cameras must see it")
        point, at = self.fresh("goal").point, tip.pose.position
        wanted = np.array([point.x, point.y, point.z])
        if not (wanted[2] > 0 and np.linalg.norm(wanted) < _MAX_GOAL_RANGE_M):
            raise StopError(f"the goal must lie within {_MAX_GOAL_RANGE_M} m in front of the lens")
        # Subtract motion that is commanded but not yet made, or the arm would overshoot.
        lead = goal.position - measured.position
        error = self._hand_eye.to_base(wanted) - [at.x, at.y, at.z] - lead
        velocity = error * min(_GAIN_PER_S, self._speed / (float(np.linalg.norm(error)) + 1e-9))
        if np.linalg.norm(lead) > self._speed * MAX_LEAD_S and velocity @ lead > 0:
            return goal
        return goal._replace(position=goal.position + velocity * PERIOD_S)


def main() -> None:
    rclpy.init()
    try:
        node = TipServo()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
