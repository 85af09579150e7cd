"""Poses for robots and viewers: the chosen target, TF frames and RViz markers."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import Point, PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from surg_msgs.srv import SetTarget
from surg_perception.instruments.instrument import Pose
from surg_perception.instruments.tracking import slot_of
from surg_perception.messages.images import Message
from surg_perception.messages.poses import ellipsoid, pose_message
from surg_perception.result import FrameResult
from surg_perception.ros.runtime import BaseNode, make, message_class

_TF_TYPE, _TF_QUEUE_DEPTH = "tf2_msgs/msg/TFMessage", 100
_ARROW_M = 0.03
_MARKER_LIFE = Duration(seconds=0.3).to_msg()


class PoseOutputs:
    def __init__(self, node: BaseNode[Any], on_target_set: Callable[[], None]) -> None:
        self.target_id = 0
        self._on_target_set = on_target_set
        self._target_arm, self._arms = "", node.settings.arms
        self._tracked: set[int] = set()
        self._prefix = f"{node.get_namespace()}/".lstrip("/")
        self._target = node.publisher("geometry_msgs/msg/PoseStamped", "instruments/target")
        self._markers = node.publisher("visualization_msgs/msg/MarkerArray", "instruments/markers")
        self._frames = None
        if find_spec("tf2_msgs"):  # a ROS installation may be built without tf2
            self._frames = node.create_publisher(message_class(_TF_TYPE), "/tf", _TF_QUEUE_DEPTH)
        node.create_service(SetTarget, "instruments/set_target", self._set_target)

    def publish(self, result: FrameResult, header: Message) -> None:
        self._tracked = {tool.track_id for tool in (*result.instruments, *result.predicted)}
        poses = {tool.track_id: tool.pose for tool in result.instruments if tool.pose}
        if arm := self._target_arm:
            self.target_id = result.arms[arm].track_id if arm in result.arms else 0
        if pose := poses.get(self.target_id):
            self._target.publish(PoseStamped(header=header, pose=pose_message(pose, make)))
        # tf2 refuses a name that starts with a slash, and RViz asks tf2.
        header = Header(stamp=header.stamp, frame_id=header.frame_id.lstrip("/"))
        if self._frames is not None and poses and header.frame_id:
            # Listeners never forget a frame, so the tracks share a fixed set of names.
            named = {str(slot_of(track_id)): each for track_id, each in poses.items()}
            named |= {"target": pose} if pose else {}
            transforms = [self._transform(header, *item) for item in named.items()]
            self._frames.publish(make(_TF_TYPE, transforms=transforms))
        if self._markers.get_subscription_count():
            markers = [marker for item in poses.items() for marker in _markers(header, *item)]
            clear = Marker(header=header, action=Marker.DELETEALL)
            self._markers.publish(MarkerArray(markers=[clear, *markers]))

    def _set_target(self, request: Message, response: Message) -> Message:
        # A refused choice clears the target: a robot must not go on following the previous tool.
        self._target_arm, self.target_id = "", 0
        if request.arm:
            response.success = request.arm in self._arms and not request.track_id
            if response.success:
                self._target_arm = request.arm
            else:
                known = ", ".join(self._arms) or "none"
                response.message = f"give an arm of the parameter arms ({known}), and no track_id"
        else:
            response.success = request.track_id in {0, *self._tracked}
            if response.success:
                self.target_id = request.track_id
            else:
                known = ", ".join(map(str, sorted(self._tracked))) or "none"
                response.message = f"there is no track {request.track_id}; tracks: {known}"
        self._on_target_set()
        return response

    def _transform(self, header: Message, name: str, pose: Pose) -> Message:
        x, y, z = pose.position.tolist()
        rotation = pose_message(pose, make).orientation
        return TransformStamped(
            header=header,
            child_frame_id=f"{self._prefix}instrument_{name}",
            transform=Transform(translation=Vector3(x=x, y=y, z=z), rotation=rotation),
        )


def _markers(header: Message, track_id: int, pose: Pose) -> list[Message]:
    shared = {"header": header, "id": track_id, "lifetime": _MARKER_LIFE}
    ends = pose.position - _ARROW_M * pose.axis, pose.position
    arrow = Marker(
        ns="shaft",
        type=Marker.ARROW,
        points=[Point(x=x, y=y, z=z) for x, y, z in (end.tolist() for end in ends)],
        scale=Vector3(x=0.002, y=0.004, z=0.005),
        color=ColorRGBA(r=0.3, g=1.0, b=0.3, a=1.0),
        **shared,
    )
    (qx, qy, qz, qw), (x, y, z) = (part.tolist() for part in ellipsoid(pose))
    uncertainty = Marker(
        ns="95% ellipsoid",
        type=Marker.SPHERE,
        pose=pose_message(pose, make),
        scale=Vector3(x=x, y=y, z=z),
        color=ColorRGBA(r=1.0, g=0.8, b=0.2, a=0.5),
        **shared,
    )
    uncertainty.pose.orientation = Quaternion(x=qx, y=qy, z=qz, w=qw)
    return [arrow, uncertainty]
