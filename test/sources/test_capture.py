"""Live cameras, short of ROS."""

import threading
import time
import traceback
from itertools import islice

import numpy as np
import pytest
from support.cameras import PASSWORD, network_camera

from surg_perception.errors import UserError
from surg_perception.launching.plan import Options, plan_nodes
from surg_perception.parameters.capture import CaptureSettings
from surg_perception.sources.capture import CameraLostError, CameraRefusedError, capture_frames
from surg_perception.sources.capture_clock import CaptureClock
from surg_perception.sources.opening import open_recording

COLOUR = (40, 90, 200)


@pytest.fixture
def camera():
    with network_camera(lambda _: np.full((240, 320, 3), COLOUR, np.uint8)) as served:
        yield served


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_stream_gives_pictures_and_dates_those_that_were_held_up(camera, scheme):
    frames = capture_frames(camera.url(scheme), CaptureSettings())
    assert np.allclose(next(frames).decode(), COLOUR, atol=4)
    camera.flowing.clear()
    threading.Timer(0.6, camera.flowing.set).start()
    ages = [time.monotonic() - frame.stamp for frame in islice(frames, 10)]
    assert min(ages) >= 0
    assert max(ages) > 0.35
    camera.drop()
    with pytest.raises(CameraLostError):
        list(frames)


def test_a_fragmented_mp4_is_live_though_it_has_a_duration(camera):
    frames = capture_frames(camera.url("http", path="live.mp4"), CaptureSettings())
    assert np.allclose(next(frames).decode(), COLOUR, atol=4)
    camera.drop()
    with pytest.raises(CameraLostError, match="the stream ended"):
        list(frames)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_stalled_stream_is_lost(camera, scheme, monkeypatch):
    monkeypatch.setattr("surg_perception.sources.capture._READ_TIMEOUT_S", 0.3)
    frames = capture_frames(camera.url(scheme), CaptureSettings())
    next(frames)
    camera.flowing.clear()
    with pytest.raises(CameraLostError):
        list(frames)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda camera: camera.url("http", f"{PASSWORD}x"), "user name or password"),
        (lambda camera: camera.url("rtsp", f"{PASSWORD}x"), "user name or password"),
        (lambda camera: camera.url("http", path="still.jpg"), "not a live video stream"),
        (lambda camera: camera.url("http", path="index.html"), "web page"),
        (lambda camera: camera.url("http", path="film.mp4"), "but a file"),
        (lambda _: "/dev/null", "gives no video"),
        (lambda _: "/dev/video99", "no such device"),
    ],
)
def test_a_refusal_names_its_cause_and_not_the_password(camera, source, cause):
    with pytest.raises(CameraRefusedError, match=cause) as refusal:
        next(capture_frames(source(camera), CaptureSettings()))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "url",
    [
        f"rtsp://lab:{PASSWORD}@127.0.0.1:8554/live",
        f"rtsp://lab:a@{PASSWORD}@127.0.0.1:8554/live",
        f"rtsp://127.0.0.1:8554/user=lab&password={PASSWORD}",
        f"rtsp://127.0.0.1:8554?pwd={PASSWORD}",
    ],
)
def test_a_camera_may_drive_a_real_device_and_its_password_is_in_no_parameter(url):
    capture = plan_nodes(Options(source=url, insufflator="external"))[-1]
    assert capture.parameters == {"source": "rtsp://127.0.0.1:8554"}
    assert CaptureSettings(source=url).model_dump()["source"] == "rtsp://127.0.0.1:8554"


@pytest.mark.parametrize(
    "options",
    [
        Options(source=f"rtsp://lab:{PASSWORD}/x@127.0.0.1/live"),
        Options(source=f"rtsp://lab:{PASSWORD}"),
        Options(source=f"rtsp:/lab:{PASSWORD}@127.0.0.1"),
        Options(source=f"rtps://lab:{PASSWORD}@127.0.0.1"),
        Options(image=f"rtsp://lab:{PASSWORD}@127.0.0.1"),
    ],
)
def test_a_mistyped_url_is_refused_without_being_quoted(options):
    with pytest.raises(UserError, match="URL") as refusal:
        plan_nodes(options)
    assert PASSWORD not in str(refusal.value)


def test_a_url_that_is_given_as_a_recording_is_not_quoted(tmp_path):
    with pytest.raises(UserError, match="not a recording") as refusal:
        open_recording(tmp_path / f"rtsp://lab:{PASSWORD}@127.0.0.1/live")
    assert PASSWORD not in str(refusal.value)


def ages(taken, arrivals, stream_times):
    clock = CaptureClock()
    captures = [clock.capture_time(*pair) for pair in zip(arrivals, stream_times, strict=True)]
    return arrivals - captures, arrivals - taken


@pytest.mark.parametrize("has_stamps", [True, False])
def test_a_burst_after_a_stall_is_dated_back_and_the_stamps_recover(has_stamps):
    taken = np.arange(300) / 30
    arrivals = np.where((taken > 4) & (taken < 5), 5, taken)
    estimated, true = ages(taken, arrivals, taken + 77 if has_stamps else [None] * 300)
    assert estimated == pytest.approx(true, abs=0.005 if has_stamps else 0.17)
    assert estimated[-100:] == pytest.approx(0, abs=0.001)


def test_a_backlog_that_grows_is_seen_and_a_drifting_clock_is_not_taken_for_one():
    taken = np.arange(30 * 600) / 30
    assert ages(taken, taken, taken * 0.999)[0].max() < 0.001
    assert ages(taken, taken * 1.05, taken)[0][300] == pytest.approx(0.5, abs=0.03)
