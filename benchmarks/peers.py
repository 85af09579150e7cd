"""The other processes of latency.py: a camera, a viewer, and the baselines as nodes."""

import signal
import time
from pathlib import Path

import baselines
import typer
from common import SIZES, load_frames
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from surg_msgs.msg import SmokeLevel
from surg_perception.checks.timing import back_and_forth
from surg_perception.messages.images import IMAGE_TYPE, Message, decode_image, image_fields
from surg_perception.model.bundle import load_bundle
from surg_perception.ros.runtime import make, tool_node

app = typer.Typer()


@app.command()
def camera(recording: Path, size: str, rate: float) -> None:
    """Sends each frame's header on `sent` too, so that unanswered frames can be counted."""
    pictures = load_frames(recording, SIZES[size])
    messages = [make(IMAGE_TYPE, **image_fields(picture, Header())) for picture in pictures]
    with tool_node("camera") as (node, _):
        images = node.create_publisher(Image, "image_raw", 5)
        sent = node.create_publisher(Header, "sent", 100)
        due = time.monotonic()
        for message in back_and_forth(messages):
            due = max(due + 1 / rate, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
            message.header.stamp = node.get_clock().now().to_msg()
            images.publish(message)
            sent.publish(message.header)


@app.command()
def viewer() -> None:
    with tool_node("viewer") as (node, executor):
        for topic in ("instruments/mask", "gauze/mask", "overlay"):
            node.create_subscription(Image, topic, lambda _: None, 5)
        executor.spin()


@app.command()
def baseline(name: str, yolo_file: Path) -> None:
    segment = baselines.papers() if name == "papers" else None
    if name in baselines.YOLO_RUNTIMES:
        segment = baselines.yolo(name, yolo_file, load_bundle().description.architecture.input_size)
    with tool_node("baseline") as (node, executor):
        levels = node.create_publisher(SmokeLevel, "smoke/level", 5)
        masks = node.create_publisher(Image, "instruments/mask", 5)

        def answer(message: Message) -> None:
            if segment:
                mask = segment(decode_image(message))
                masks.publish(make(IMAGE_TYPE, **image_fields(mask, message.header)))
            levels.publish(SmokeLevel(header=message.header))

        node.create_subscription(Image, "image_raw", answer, 1)
        executor.spin()


if __name__ == "__main__":
    # Fast DDS removes its shared memory only if the process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app()
