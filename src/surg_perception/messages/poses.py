"""Tip poses as geometry and marker messages."""

import numpy as np
from scipy.spatial.transform import Rotation

from surg_perception.arrays import Floats
from surg_perception.camera.calibration import unit
from surg_perception.instruments.instrument import Pose
from surg_perception.messages.images import Factory, Message


def pose_message(pose: Pose | None, make: Factory) -> Message:
    x, y, z = [np.nan] * 3 if pose is None else pose.position.tolist()
    i, j, k, real = [0.0, 0.0, 0.0, 1.0] if pose is None else _quaternion(pose.axis).tolist()
    return make(
        "geometry_msgs/msg/Pose",
        position=make("geometry_msgs/msg/Point", x=x, y=y, z=z),
        orientation=make("geometry_msgs/msg/Quaternion", x=i, y=j, z=k, w=real),
    )


def pose_with_covariance(pose: Pose | None, make: Factory) -> Message:
    covariance = np.zeros(36) if pose is None else pose.covariance.ravel()
    return make(
        "geometry_msgs/msg/PoseWithCovariance", pose=pose_message(pose, make), covariance=covariance
    )


def _quaternion(axis: Floats) -> Floats:
    """The shortest rotation from z to the axis, so that the unobserved roll never jumps."""
    return unit(np.array([-axis[1], axis[0], 0, 1 + axis[2] + 1e-12]))


def ellipsoid(pose: Pose) -> tuple[Floats, Floats]:
    """The quaternion and the diameters of the position's 95% ellipsoid."""
    variances, axes = np.linalg.eigh(pose.covariance[:3, :3])
    quaternion = Rotation.from_matrix(axes * np.linalg.det(axes)).as_quat()
    return quaternion, 2 * np.sqrt(7.815 * variances)  # chi-squared, three degrees of freedom
