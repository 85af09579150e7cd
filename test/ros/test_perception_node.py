"""The perception node as a process of its own, over real DDS."""

import threading
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from cv_bridge import CvBridge
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from support.common import BAG, overlap
from support.scripted import MODEL

from surg_msgs.msg import ViewStatus
from surg_perception.launching.plan import Options
from surg_perception.messages.images import decode_image, image_fields, seconds
from surg_perception.messages.results import SMOKE, VIEW, VIEW_CODES, topics_for
from surg_perception.ros import image_sender
from surg_perception.ros.image_sender import ImageSender
from surg_perception.ros.runtime import BaseNode, make
from surg_perception.sources.opening import open_recording
from surg_perception.view.status import View

pytestmark = pytest.mark.usefixtures("scripted")
IMAGE = "sensor_msgs/msg/Image"


def header(second):
    return Header(stamp=make("builtin_interfaces/msg/Time", sec=second), frame_id="/lens")


def test_view_codes_are_the_messages():
    assert {view: getattr(ViewStatus, view.name) for view in View} == VIEW_CODES


def test_a_bag_in_and_every_topic_out(graph, phantom, bundle):
    options = Options(
        source=str(BAG), insufflator="sim", namespace="or1", image="scope", use_sim_time=True
    )
    heard = {
        topic.name: graph.listen(topic.type, f"or1/{topic.name}")
        for topic in topics_for(bundle.description.tasks)
    }
    heard["overlay"] = graph.listen(IMAGE, "or1/overlay")
    commands = graph.listen("surg_msgs/msg/InsufflatorCommand", "or1/insufflator/command")
    states = graph.listen("surg_msgs/msg/InsufflatorState", "or1/insufflator/state")
    for executable in ("perception", "smoke_evacuation", "insufflator_sim"):
        graph.start(executable, options, run_on_s=2)  # so that it ends well inside the bag
    graph.wait(lambda: commands and states and graph.status("perception"))
    player = graph.start("player", options)
    graph.wait(lambda: player.poll() is not None)
    assert player.returncode == 0

    by_stamp = {
        name: {seconds(m.header.stamp): m for m in messages if m.header.frame_id == "camera"}
        for name, messages in heard.items()
    }
    stamps = set(by_stamp["view/status"])
    recorded = np.array([frame.stamp for frame in open_recording(BAG).frames()])
    assert all(np.abs(recorded - stamp).min() < 1e-6 for stamp in stamps)
    # On a busy machine an image may be overtaken by later ones; nothing else is ever left out.
    images = [name for name in heard if name.endswith(("mask", "overlay"))]
    assert all(set(by_stamp[name]) == stamps for name in heard if name not in images)
    assert all(set(by_stamp[name]) <= stamps for name in images)

    first = min(stamps.intersection(*(by_stamp[name] for name in images)))
    result = {name: messages[first] for name, messages in by_stamp.items()}
    truth = phantom.render(first - 1.7e9)
    bridge = CvBridge()
    gauze, tools = (bridge.imgmsg_to_cv2(result[f"{n}/mask"]) for n in ("gauze", "instruments"))
    assert {result[f"{n}/mask"].encoding for n in ("gauze", "instruments")} == {"mono8"}
    assert set(np.unique(gauze)) == {0, 255}
    assert overlap(gauze, truth.gauze_mask) > 0.85
    assert overlap(tools, truth.instrument_mask) > 0.8
    assert decode_image(result["overlay"]).shape == truth.image.shape
    assert [piece.area for piece in result["gauze/detections"].pieces] == [np.count_nonzero(gauze)]
    found = sorted(result["instruments/detections"].instruments, key=lambda tool: tool.type)
    assert [tool.tip for tool in found] == pytest.approx(truth.tips, abs=10)
    assert all(tool.tip_valid and tool.track_id and not tool.pose_valid for tool in found)
    assert result["instruments/tip_poses"].poses == []
    assert result["view/status"].status == ViewStatus.OK
    assert result["smoke/level"].valid
    assert (
        max(m.level for m in by_stamp["smoke/level"].values())
        > 0.3
        > 0.1
        > result["smoke/level"].level
    )
    evacuating = [seconds(m.header.stamp) - 1.7e9 for m in commands if m.evacuation_l_per_min]
    assert 2 < min(evacuating) < max(evacuating) < 7.8
    assert max(state.evacuation_l_per_min for state in states) > 5


def test_cameras_of_every_kind_come_and_go(graph, phantom):
    masks = graph.listen(IMAGE, "instruments/mask")
    graph.start("perception")
    truth = phantom.render(0)
    large = cv2.resize(truth.image, (1920, 1080))

    def from_bridge():
        class OldArray(np.ndarray):
            tostring = np.ndarray.tobytes  # PyPI's cv_bridge calls it, and NumPy 2.3 dropped it

        return CvBridge().cv2_to_imgmsg(truth.image.view(OldArray))

    cameras = [
        ("image_raw", 1, make(IMAGE, **image_fields(large, Header())), (1080, 1920)),
        (
            "image_raw",
            qos_profile_sensor_data,
            make(IMAGE, **image_fields(truth.image[::2, ::2], Header())),
            (180, 320),
        ),
        (
            "image_raw/compressed",
            1,
            CompressedImage(format="jpeg", data=cv2.imencode(".jpg", large)[1].tobytes()),
            (1080, 1920),
        ),
        ("image_raw", 1, from_bridge(), (360, 640)),
    ]
    for second, (topic, qos, message, shape) in enumerate(cameras, 1):
        message.header = header(second)
        publisher = graph.node.create_publisher(type(message), topic, qos)
        graph.wait(
            lambda message=message: masks and masks[-1].header == message.header,
            meanwhile=lambda publisher=publisher, message=message: publisher.publish(message),
        )
        mask = CvBridge().imgmsg_to_cv2(masks[-1])
        assert mask.shape == shape
        assert overlap(cv2.resize(mask, (640, 360)), truth.instrument_mask) > 0.7
        graph.node.destroy_publisher(publisher)


def test_bad_frames_are_named_and_silence_is_not_clear(graph, phantom):
    levels, views = graph.listen(SMOKE.type, SMOKE.name), graph.listen(VIEW.type, VIEW.name)
    node = graph.start("perception", tasks=["smoke"])
    camera = graph.node.create_publisher(Image, "image_raw", 1)
    depth = Image(height=32, width=32, step=128, encoding="32FC1", data=bytes(4096))
    graph.wait(
        lambda: "32FC1" in graph.status("perception").get("message", ""),
        meanwhile=lambda: camera.publish(depth),
    )
    assert int(graph.status("perception")["malformed"]) > 0
    assert not any(level.valid for level in levels)

    ticks = count()

    def send():
        camera.publish(
            make(IMAGE, **image_fields(phantom.render(next(ticks) / 20).image, header(0)))
        )

    graph.wait(lambda: levels and levels[-1].valid, meanwhile=send)
    assert graph.node.count_publishers("gauze/mask") == 0
    graph.wait(lambda: views and views[-1].status == ViewStatus.NO_PICTURE and not levels[-1].valid)
    graph.wait(lambda: "no frames" in graph.status("perception")["message"])
    assert node.poll() is None


def test_two_cameras_in_two_namespaces_keep_apart_and_a_burst_is_not_queued(graph, phantom):
    levels, cameras = {}, {}
    for name in ("smoky", "clear"):
        graph.start("perception", Options(namespace=name))
        levels[name] = graph.listen(SMOKE.type, f"{name}/{SMOKE.name}")
        cameras[name] = graph.node.create_publisher(Image, f"{name}/image_raw", 1)
    pictures = {"smoky": phantom.render(0, 0.5).image, "clear": phantom.render(0).image}

    def send(second):
        for name, camera in cameras.items():
            stamped = header(0)
            stamped.stamp.nanosec = second * 10**6
            camera.publish(make(IMAGE, **image_fields(pictures[name], stamped)))

    def answers(name):
        return [m for m in levels[name] if m.header.frame_id == "/lens"]

    ticks = count(1)
    graph.wait(lambda: all(map(answers, cameras)), meanwhile=lambda: send(next(ticks) % 700 + 1))
    for number in range(800, 900):
        send(number)
    graph.wait(lambda: all(answers(n)[-1].header.stamp.nanosec == 899 * 10**6 for n in cameras))
    assert min(m.level for m in answers("smoky")) > 0.3 > max(m.level for m in answers("clear"))
    assert sum(m.header.stamp.nanosec >= 800 * 10**6 for m in answers("clear")) < 100


def test_thresholds_change_while_it_runs_and_nothing_else_does(graph, phantom):
    gauze = graph.listen("surg_msgs/msg/GauzeArray", "gauze/detections")
    graph.start("perception", workspace="bench")
    camera, ticks = graph.node.create_publisher(Image, "image_raw", 1), count()

    def send():
        image = phantom.render(next(ticks) / 15 % 2).image
        camera.publish(make(IMAGE, **image_fields(image, header(0))))

    def set_parameter(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = "rcl_interfaces/srv/SetParameters", "perception/set_parameters"
        return graph.call(*service, parameters=parameters).results[0]

    graph.wait(lambda: gauze and gauze[-1].pieces, meanwhile=send)
    service = "rcl_interfaces/srv/GetParameters", "perception/get_parameters"
    assert (
        graph.call(*service, names=["gauze_score"]).values[0].double_value
        == MODEL.thresholds.gauze_score
    )
    assert "less than 1" in set_parameter("gauze_area", 2.0).reason
    assert not set_parameter("workspace", "patient").successful
    assert set_parameter("gauze_area", 0.9).successful
    graph.wait(lambda: gauze[-1].valid and not gauze[-1].pieces, meanwhile=send)


def node_with(publisher):
    node = SimpleNamespace(publisher=lambda *_: publisher)
    node.start_thread = lambda work: BaseNode.start_thread(node, work)
    return node


def test_an_image_that_cannot_be_sent_holds_up_nothing_and_the_newest_follow(graph):
    """The sender's thread is held, as a frozen subscriber holds it."""
    heard, held, released = graph.listen(IMAGE, "mask"), threading.Event(), threading.Event()
    node = node_with(graph.node.create_publisher(Image, "mask", 10))
    sender = ImageSender(node, "mask")

    def stuck():
        held.set()
        released.wait()
        return Image()

    graph.wait(held.is_set, meanwhile=lambda: sender.send(stuck))
    for number in range(1, 101):
        sender.send(lambda number=number: Image(width=number))
    released.set()
    graph.wait(lambda: heard and heard[-1].width == 100)
    sender.close()
    assert [message.width for message in heard] == [0, 98, 99, 100]


def test_a_topic_that_stays_costly_to_send_rests_in_proportion(monkeypatch):
    costs, clock, rests, done = (
        [0.03, 0.0005, 0.03, 0.04, 0.0005],
        [0.0],
        [],
        threading.Semaphore(0),
    )

    def publish(_message):
        clock[0] += costs.pop(0)
        done.release()

    publisher = SimpleNamespace(publish=publish, get_subscription_count=lambda: 1)
    monkeypatch.setattr(image_sender, "time", SimpleNamespace(thread_time=lambda: clock[0]))
    sender = ImageSender(node_with(publisher), "mask")
    monkeypatch.setattr(sender._closed, "wait", rests.append)
    for _ in range(5):
        sender.send(Image)
        done.acquire()
    sender.close()
    assert rests == [pytest.approx(0.8)]
