"""Cameras that `source` names, through the real nodes."""

import subprocess

import psutil
import pytest
from support.cameras import PASSWORD, network_camera
from support.common import ROOT

from surg_perception.launching.plan import Options


@pytest.mark.usefixtures("scripted")
def test_a_stream_is_live_reconnects_and_keeps_its_password(graph, phantom):
    pictures = [phantom.render(index / 10).image for index in range(4)]
    sources = graph.listen("surg_msgs/msg/CameraSource", "camera/source")
    events = graph.listen("rcl_interfaces/msg/ParameterEvent", "/parameter_events")
    with network_camera(lambda index: pictures[index % 4]) as camera:
        options = Options(source=camera.url("rtsp"))
        graph.start("perception", options)
        capture = graph.start("capture", options)
        graph.wait(lambda: sources and sources[-1].live)
        camera.drop()
        graph.wait(lambda: int(graph.status("capture").get("connections", 0)) > 1)
        sources.clear()
        graph.wait(lambda: sources and sources[-1].live)
        parameters = graph.call(
            "rcl_interfaces/srv/GetParameters", "capture/get_parameters", names=["source"]
        )
    graph.log.seek(0)
    command = psutil.Process(capture.pid).cmdline()
    seen = str([graph.log.read(), graph.status("capture"), events, parameters, command])
    assert "rtsp://127.0.0.1" in parameters.values[0].string_value
    assert PASSWORD not in seen


def test_a_v4l2_device_is_opened_as_asked_and_again_after_it_was_unplugged(
    graph, tmp_path, monkeypatch
):
    library, unplugged = tmp_path / "device.so", tmp_path / "unplugged"
    compiler = ["cc", "-shared", "-fPIC", ROOT / "test/support/v4l2_device.c", "-o", library]
    subprocess.run(compiler, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("UNPLUGGED", str(unplugged))
    left = graph.listen("sensor_msgs/msg/Image", "image_raw")
    right = graph.listen("sensor_msgs/msg/Image", "right/image_raw")
    asked = {"capture_size": "128x32", "capture_stereo": "side-by-side"}
    graph.start("capture", Options(source="/dev/video99"), **asked)
    graph.wait(lambda: left and right)
    assert (left[0].width, left[0].height, right[0].width) == (64, 32, 64)
    assert left[0].data[0] == pytest.approx(130, abs=3)
    unplugged.touch()
    graph.wait(lambda: "trying again" in graph.status("capture").get("message", ""))
    left.clear()
    unplugged.unlink()
    graph.wait(lambda: left)
