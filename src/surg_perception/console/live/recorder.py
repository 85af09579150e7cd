"""Writes what the console records to an MCAP bag, from a thread of its own."""

import os
import queue
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import cv2
from mcap.writer import CompressionType, Writer
from rclpy.serialization import serialize_message

from surg_perception.console.live.readings import Json
from surg_perception.errors import one_line
from surg_perception.messages.images import Message, decode_image
from surg_perception.messages.results import MESSAGES_VERSION
from surg_perception.replay.results_bag import message_types
from surg_perception.ros.runtime import make

_COMPRESSED_TYPE = "sensor_msgs/msg/CompressedImage"
_JPEG_QUALITY = 95
_MAX_WAITING_PICTURES = 30
_FLUSH_PERIOD_S = 0.5  # the most that a kill loses
_MIN_FREE_BYTES = 200 * 2**20  # room for the bag's index, and for the rest of the machine


class Recorder:
    """One bag. Adding never waits: if the disk falls behind, pictures are dropped and counted."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError."""
        folder.mkdir(parents=True, exist_ok=True)
        _require_space(folder)
        self.path, self._file = _new_file(folder)
        self.is_active = True
        self._error = ""
        self._started = self._ended = time.monotonic()
        self._frames = self._hidden = self._dropped = 0
        self._queue: queue.SimpleQueue[tuple[str, str, int, Message] | None] = queue.SimpleQueue()
        self._picture_slots = threading.Semaphore(_MAX_WAITING_PICTURES)
        self._writer = Writer(self._file, compression=CompressionType.NONE)
        self._channels: dict[str, int] = {}
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, topic: str, message_type: str, serialized: bytes) -> None:
        if self.is_active:
            self._queue.put((topic, message_type, time.time_ns(), serialized))

    def add_picture(self, topic: str, image: Message) -> None:
        if not self.is_active:
            return
        if self._picture_slots.acquire(blocking=False):
            self._queue.put((f"{topic}/compressed", _COMPRESSED_TYPE, time.time_ns(), image))
        else:
            self._dropped += 1

    def close(self) -> None:
        """Waits until the bag is complete."""
        self._queue.put(None)
        self._thread.join()

    def to_json(self) -> Json:
        return {
            "active": self.is_active,
            "path": str(self.path),
            "seconds": (time.monotonic() if self.is_active else self._ended) - self._started,
            "frames": self._frames,
            "hidden": self._hidden,
            "dropped": self._dropped,
            "error": self._error,
        }

    def _work(self) -> None:
        try:
            with self._file:
                self._writer.start(profile="ros2")
                self._writer.add_metadata("surg_msgs", {"version": str(MESSAGES_VERSION)})
                try:
                    self._write_queue()
                finally:
                    self._writer.finish()  # type: ignore[no-untyped-call]
                    self._file.flush()
                    os.fsync(self._file.fileno())
        except Exception as error:  # the page says so, and the console goes on
            self._error = one_line(error)
        self._ended, self.is_active = time.monotonic(), False

    def _write_queue(self) -> None:
        flushed = time.monotonic()
        while item := self._queue.get():
            topic, message_type, time_ns, data = item
            if message_type == _COMPRESSED_TYPE:
                data = self._compress(data, is_left="/right/" not in topic)
                self._picture_slots.release()
            self._writer.add_message(self._channel(topic, message_type), time_ns, data, time_ns)
            if time.monotonic() - flushed > _FLUSH_PERIOD_S:
                flushed = time.monotonic()
                self._writer.flush()  # type: ignore[no-untyped-call]
                _require_space(self.path.parent)

    def _compress(self, image: Message, is_left: bool) -> bytes:
        picture = decode_image(image)
        if is_left:
            self._frames += 1
            self._hidden += not picture[::8, ::8].any()
        _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        fields = {"header": image.header, "format": "bgr8; jpeg compressed bgr8", "data": jpeg}
        return bytes(serialize_message(make(_COMPRESSED_TYPE, **fields)))

    def _channel(self, topic: str, message_type: str) -> int:
        if topic not in self._channels:
            definition, _ = message_types().generate_msgdef(message_type, ros_version=2)
            schema = self._writer.register_schema(message_type, "ros2msg", definition.encode())
            self._channels[topic] = self._writer.register_channel(topic, "cdr", schema)
        return self._channels[topic]


def _new_file(folder: Path) -> tuple[Path, BinaryIO]:
    stem = time.strftime("recording-%Y%m%d-%H%M%S")
    path, number = folder / f"{stem}.mcap", 1
    while True:
        with suppress(FileExistsError):
            return path, path.open("xb")
        number += 1
        path = folder / f"{stem}-{number}.mcap"


def _require_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < _MIN_FREE_BYTES:
        raise OSError(f"the disk that holds {folder} is nearly full")
