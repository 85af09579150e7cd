"""One connection to a live camera: a V4L2 device, or an RTSP or HTTP stream."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

import av
from av.container import InputContainer
from av.format import Flags

from surg_perception.arrays import Image
from surg_perception.camera.encodings import BitDepth, decode_compressed
from surg_perception.errors import UserError
from surg_perception.parameters.capture import CaptureSettings
from surg_perception.parameters.source import is_url
from surg_perception.sources.capture_clock import CaptureClock
from surg_perception.sources.recording import RecordedFrame
from surg_perception.sources.video import frame_pixels

_OPEN_TIMEOUT_S, _READ_TIMEOUT_S = 5.0, 2.0
_WARM_UP_S = 0.3  # a new connection starts with buffered frames of unknown age
_MAX_DELAY_S, _MAX_TIME_DELAYED_S = 0.25, 1.5  # past both, a new connection drops the backlog
_STREAM_OPTIONS = {
    # Without playlists (HLS, DASH), which run seconds behind and may name any other address.
    "format_whitelist": "rtsp,mpjpeg,mjpeg,jpeg_pipe,mpegts,flv,matroska,mov,h264,hevc",
    "protocol_whitelist": "http,https,tcp,tls,udp,rtp",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "analyzeduration": "100000",  # microseconds
    "fpsprobesize": "0",
}
_NOT_A_STREAM = "it is not a live video stream"
_WEB_PAGE_HINT = "if this is the camera's web page, give the address of the picture on it"
_REFUSALS: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "it refuses the user name or password",
    av.HTTPForbiddenError: "it refuses access",
    av.error.FileNotFoundError: "there is no such device",
    av.error.PermissionError: "permission denied; is your user in the group `video`?",
}
_Packet: TypeAlias = "av.Packet[Any]"
_Picture = tuple[float | None, Callable[[], Image]]  # its stream time, if any, and its pixels


class CameraLostError(UserError):
    """A new connection may succeed. The message never holds the URL."""


class CameraRefusedError(CameraLostError):
    """A new connection will fail in the same way, unless the camera was working before."""


def capture_frames(source: str, settings: CaptureSettings) -> Iterator[RecordedFrame]:
    """Frames as they come, stamped with their estimated capture time on `time.monotonic_ns`.

    Iterate promptly, and decode elsewhere. It ends only by raising CameraLostError.
    """
    try:
        with _open(source, settings) as container:
            stream = _live_stream(container)
            with closing(container.demux(stream)) as packets:  # type: ignore[type-var]
                yield from _stamped(
                    _pictures(stream, packets if is_url(source) else map(_copied, packets))
                )
    except (av.ExitError, av.error.TimeoutError):
        raise CameraLostError("it sends nothing") from None
    except av.FFmpegError as error:  # its text and its traceback quote the URL
        if type(error) in _REFUSALS:
            raise CameraRefusedError(_REFUSALS[type(error)]) from None
        if error.errno in (errno.EINVAL, errno.ENOTTY):
            cause = _NOT_A_STREAM if is_url(source) else "it gives no video of the format asked for"
            raise CameraRefusedError(f"{cause} ({error.strerror})") from None
        if error.errno != errno.EIO or not is_url(source):  # EIO: a server hung up
            raise CameraLostError(str(error.strerror)) from None
    raise CameraLostError("the stream ended")


def _open(source: str, settings: CaptureSettings) -> InputContainer:
    device_options = {
        "video_size": settings.capture_size,
        "framerate": f"{settings.capture_rate_hz:g}" if settings.capture_rate_hz else "",
        "input_format": settings.capture_format,
    }
    options = _STREAM_OPTIONS if is_url(source) else {k: v for k, v in device_options.items() if v}
    try:
        return av.open(
            source,
            format=None if is_url(source) else "v4l2",
            container_options=options | {"fflags": "-genpts"},  # made-up stamps hold frames back
            timeout=(_OPEN_TIMEOUT_S, _READ_TIMEOUT_S),
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        if source.startswith("http") and isinstance(error, av.InvalidDataError):
            raise CameraRefusedError(f"{_NOT_A_STREAM}; {_WEB_PAGE_HINT}") from None
        if source.startswith("http") and error.errno == errno.EIO:  # or a stream that dropped
            raise CameraLostError(f"it hung up before any video; {_WEB_PAGE_HINT}") from None
        raise


def _live_stream(container: InputContainer) -> av.VideoStream:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise CameraRefusedError("it has no video that FFmpeg can decode")
    stream = container.streams.video[0]
    # A live MP4 has a duration too, that of its first fragments, but it lists no frames.
    has_end = stream.frames if "mp4" in container.format.name else container.duration
    if has_end or (container.size or 0) > 0:  # a recording must not pass for live
        raise CameraRefusedError(f"{_NOT_A_STREAM} but a file; download it, and give its path")
    return stream


def _copied(packet: _Packet) -> _Packet:
    """A device's packets point into its driver's buffers, which are unmapped when it closes."""
    copy: _Packet = av.Packet(packet.size)
    copy.update(bytes(packet))
    copy.pts, copy.dts, copy.is_corrupt = packet.pts, packet.dts, packet.is_corrupt
    return copy


def _pictures(stream: av.VideoStream, packets: Iterator[_Packet]) -> Iterator[_Picture]:
    depth, kind = BitDepth(), stream.container.format
    stream.codec_context.thread_count = 1  # more would delay frames, and leave damage unflagged
    has_stamps = Flags.no_timestamps not in Flags(kind.flags) and kind.name != "jpeg_pipe"

    def seconds(pts: int | None) -> float | None:
        return float(pts * (stream.time_base or 0)) if has_stamps and pts is not None else None

    for packet in packets:
        if packet.is_corrupt or not packet.size:
            continue
        if stream.codec_context.name == "mjpeg":  # each stands alone: skipped ones cost nothing
            yield seconds(packet.pts), partial(decode_compressed, bytes(packet), "jpeg", depth)
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:  # usual until the first key frame
            continue
        for frame in frames:
            if not frame.is_corrupt:
                yield seconds(frame.pts), partial(frame_pixels, frame, depth)


def _stamped(pictures: Iterator[_Picture]) -> Iterator[RecordedFrame]:
    clock, first_arrival, delayed_since = CaptureClock(), None, None
    for stream_time, decode in pictures:
        now = time.monotonic()
        captured = clock.capture_time(now, stream_time)
        first_arrival = first_arrival or now
        delayed_since = (delayed_since or now) if now - captured > _MAX_DELAY_S else None
        if delayed_since and now - delayed_since > _MAX_TIME_DELAYED_S:
            raise CameraLostError(f"its frames come {now - captured:.1f} s late")
        if now - first_arrival >= _WARM_UP_S:
            yield RecordedFrame(round(captured * 1e9), decode)
