"""Video files, read with their true time stamps, and written so that a browser plays them."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
from av.container import InputContainer

from surg_perception.arrays import Image, size_of
from surg_perception.camera.encodings import check_size
from surg_perception.errors import UserError
from surg_perception.recordings.recording import RecordedFrame, Recording

_TIME_BASE = Fraction(1, 1000)
_USUAL_GAP = 40  # in that time base
_LONGEST_GAP = 5000


def _open(path: Path) -> InputContainer:
    # A playlist in a video's clothing could otherwise name addresses on the network.
    return av.open(str(path.resolve()), options={"protocol_whitelist": "file"})


def open_video(path: Path) -> Recording:
    try:
        with _open(path) as container:
            if not container.streams.video:
                raise UserError(f"{path} holds no video")
            stream = container.streams.video[0]
            check_size(stream.width, stream.height)
            return Recording(partial(_frames, path), stream.frames or None)
    except av.FFmpegError as error:
        raise UserError(f"{path} is not a readable video or bag: {error.strerror}") from error


def _frames(path: Path) -> Iterator[RecordedFrame]:
    with _open(path) as container:
        stream = container.streams.video[0]
        index = 0
        try:
            for index, frame in enumerate(container.decode(stream)):
                time = frame.time if frame.pts is not None else index / (stream.guessed_rate or 25)
                yield RecordedFrame(round(time * 1e9), partial(_pixels, frame))
        except av.FFmpegError as error:
            raise UserError(f"{path} breaks off after frame {index}: {error.strerror}") from error


def _pixels(frame: av.VideoFrame) -> Image:
    check_size(frame.width, frame.height)
    return frame.to_ndarray(format="bgr24")


class VideoWriter:
    """H.264 in MP4, at the first picture's size, with the pictures' own timing."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.resolve()), "w", options={"movflags": "faststart"})
        self._stream: av.VideoStream | None = None
        self._stamp = 0.0
        self._time = 0.0

    def write(self, picture: Image, stamp: float) -> None:
        if self._stream is None:
            self._stream = self._start(picture)
        else:
            gap = (stamp - self._stamp) / _TIME_BASE
            self._time += gap if 1 <= gap <= _LONGEST_GAP else _USUAL_GAP
        self._stamp = stamp
        size = self._stream.width, self._stream.height
        if size_of(picture) != size:
            picture = cv2.resize(picture, size)
        planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # type: ignore[arg-type]
        frame.pts, frame.time_base = round(self._time), _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def _start(self, picture: Image) -> av.VideoStream:
        stream = self._container.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "25"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = (side - side % 2 for side in size_of(picture))
        stream.codec_context.time_base = _TIME_BASE
        stream.codec_context.thread_count = 1
        return stream

    def close(self) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
