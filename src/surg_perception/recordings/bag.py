"""The camera in a ROS 1 or ROS 2 bag."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_typestore

from surg_perception.arrays import Image
from surg_perception.errors import FrameError, UserError, one_line
from surg_perception.messages.images import Message, decode_image
from surg_perception.recordings.recording import RecordedFrame, Recording

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_NOT_CAMERAS = ("/mask", "/overlay", "/compressedDepth")


@contextmanager
def _reading(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
            yield reader
    except UserError:
        raise
    except Exception as error:  # a damaged bag fails in whichever library holds its storage
        raise UserError(f"cannot read the bag {path}: {one_line(error)}") from error


def open_bag(path: Path, topic: str | None) -> Recording:
    with _reading(path) as reader:
        images = [link for link in reader.connections if link.msgtype in _IMAGE_TYPES]
        chosen = _camera(path, [link for link in images if link.msgcount], topic)
        count = sum(link.msgcount for link in images if link.topic == chosen)
    return Recording(partial(_frames, path, chosen), count)


def _camera(path: Path, images: list[Connection], wanted: str | None) -> str:
    topics = sorted({link.topic for link in images})
    if wanted:
        choices = [topic for topic in topics if topic.strip("/") == wanted.strip("/")]
    else:
        choices = [
            topic
            for topic in topics
            if not topic.endswith(_NOT_CAMERAS)
            and not (topic.endswith("/compressed") and topic.removesuffix("/compressed") in topics)
        ]
    if len(choices) == 1:
        return choices[0]
    if not topics:
        raise UserError(f"{path} holds no images")
    raise UserError(f"{path}: choose the camera's topic from {', '.join(choices or topics)}")


def _frames(path: Path, topic: str) -> Iterator[RecordedFrame]:
    with _reading(path) as reader:
        links = [link for link in reader.connections if link.topic == topic]
        for link, recorded_ns, data in reader.messages(links):
            try:
                message: Message = reader.deserialize(data, link.msgtype)
            except AnyReaderError as error:
                yield RecordedFrame(recorded_ns, partial(_refuse, one_line(error)))
                continue
            header = message.header
            stamp_ns = header.stamp.sec * 10**9 + header.stamp.nanosec or recorded_ns
            yield RecordedFrame(stamp_ns, partial(decode_image, message), header.frame_id)


def _refuse(cause: str) -> Image:
    raise FrameError(f"damaged message: {cause}")
