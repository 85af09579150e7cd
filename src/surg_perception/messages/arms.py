"""An arm's poses as geometry messages."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from surg_perception.arrays import Floats
from surg_perception.messages.images import Factory, Message, seconds, time_message
from surg_perception.robot.arm import ArmTip
from surg_perception.robot.kinematics import ArmPose

POSE_TYPE = "geometry_msgs/msg/PoseStamped"
POSE_WITH_COVARIANCE_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"
TF_TYPE = "tf2_msgs/msg/TFMessage"
VALID = "valid"  # the status of a valid tip
TRANSFORM_TYPE = "geometry_msgs/msg/TransformStamped"  # measured_cp in older bags


def kinematics_topic(arm: str) -> str:
    return f"/{arm}/measured_cp"


def read_arm_pose(message: Message) -> ArmPose | None:
    """None if the message has no stamp or no valid pose, as from an arm that is not homed."""
    if hasattr(message, "transform"):
        point, q = message.transform.translation, message.transform.rotation
    else:
        point, q = message.pose.position, message.pose.orientation
    position, quaternion = [point.x, point.y, point.z], [q.x, q.y, q.z, q.w]
    stamp = seconds(message.header.stamp)
    if not (stamp and math.isfinite(sum(position)) and 0.9 < math.hypot(*quaternion) < 1.1):
        return None
    rotation = Rotation.from_quat(quaternion).as_matrix()
    return ArmPose(stamp, np.array(position), rotation, message.header.frame_id)


def pose_stamped(pose: ArmPose, make: Factory) -> Message:
    x, y, z = pose.position.tolist()
    qx, qy, qz, qw = Rotation.from_matrix(pose.rotation).as_quat().tolist()
    stamp = time_message(round(pose.stamp * 1e9), make)
    return make(
        POSE_TYPE,
        header=make("std_msgs/msg/Header", stamp=stamp, frame_id=pose.frame_id),
        pose=make(
            "geometry_msgs/msg/Pose",
            position=make("geometry_msgs/msg/Point", x=x, y=y, z=z),
            orientation=make("geometry_msgs/msg/Quaternion", x=qx, y=qy, z=qz, w=qw),
        ),
    )


def with_covariance(stamped: Message, covariance: Floats, make: Factory) -> Message:
    kind = "geometry_msgs/msg/PoseWithCovariance"
    pose = make(kind, pose=stamped.pose, covariance=covariance.ravel())
    return make(POSE_WITH_COVARIANCE_TYPE, header=stamped.header, pose=pose)


def tip_transform(stamped: Message, arm: str, namespace: str, make: Factory) -> Message:
    """The tip as a TF frame. Leading slashes are removed, since tf2 refuses them."""
    parent, at = stamped.header.frame_id.lstrip("/") or f"{arm}_base", stamped.pose.position
    transform = make(
        TRANSFORM_TYPE,
        header=make("std_msgs/msg/Header", stamp=stamped.header.stamp, frame_id=parent),
        child_frame_id=f"{namespace}/instrument_{arm}".lstrip("/"),
        transform=make(
            "geometry_msgs/msg/Transform",
            translation=make("geometry_msgs/msg/Vector3", x=at.x, y=at.y, z=at.z),
            rotation=stamped.pose.orientation,
        ),
    )
    return make(TF_TYPE, transforms=[transform])


def bag_messages(tips: Mapping[str, ArmTip], make: Factory) -> Iterator[tuple[str, Message]]:
    """One frame's tips on the live node's topics."""
    for arm, tip in tips.items():
        status = make("std_msgs/msg/String", data=tip.why_not_valid or VALID)
        yield f"instruments/{arm}/status", status
        if tip.pose is not None and tip.covariance is not None:
            stamped = pose_stamped(tip.pose, make)
            uncertain = with_covariance(stamped, tip.covariance, make)
            yield f"instruments/{arm}/tip", stamped
            yield f"instruments/{arm}/tip_with_covariance", uncertain
            yield "tf", tip_transform(stamped, arm, "", make)
