"""The recipe of docs/install.md on NumPy 1.26, then the launch file under upstream's launch."""

import os
import re
import shutil
import signal
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from support import stand_in_ros
from support.common import BAG, ROOT


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, launch_wheel):
    folder = tmp_path_factory.mktemp("workspace")
    sourced = stand_in_ros.install(tmp_path_factory.mktemp("ros"), launch_wheel)
    checkout = folder / "src/surg_perception"
    shutil.copytree(
        ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__", "out", "build")
    )
    subprocess.run(
        [checkout / "scripts/colcon-build"], cwd=folder, env=os.environ | sourced, check=True
    )

    def start(*command):
        return subprocess.Popen(
            ["bash", "-c", 'source install/setup.bash && exec "$@"', "bash", *command],
            cwd=folder,
            env=os.environ | sourced,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    return start


def launch(workspace, graph, *arguments):
    command = "python3", "-c", stand_in_ros.ROS2_LAUNCH, "surg_perception", "perception.launch.py"
    graph.processes.append(workspace(*command, *arguments))
    return graph.processes[-1]


def test_numpy_1_is_kept_and_no_ros_wheel_is_added(workspace):
    assert "numpy: 1.26.4" in workspace("surg-perception", "doctor").communicate()[0]
    installed = (
        workspace("bash", "-c", "ls .surg_venv/lib/*/site-packages").communicate()[0].split()
    )
    assert "openvino" in installed
    assert not {"rclpy", "numpy"} & set(installed)


def test_launch_plays_a_bag_in_closed_loop(workspace, graph, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**/smoke_evacuation: {ros__parameters: {max_flow_l_per_min: 7, run_on_s: 2}}\n"
        "/**/perception: {ros__parameters: {backend: cuda}}"
    )
    commands = graph.listen("surg_msgs/msg/InsufflatorCommand", "or1/insufflator/command")
    tools = graph.listen("surg_msgs/msg/InstrumentArray", "or1/instruments/detections")
    process = launch(
        workspace,
        graph,
        f"source:={BAG}",
        "insufflator:=sim",
        "namespace:=or1",
        "image:=/scope/left",
        "backend:=cpu",
        f"params_file:={tmp_path}/p.yaml",
    )
    graph.wait(lambda: process.poll() is not None)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "ERROR" not in output
    assert len(tools[0].instruments) == 2
    assert max(command.evacuation_l_per_min for command in commands) == 7
    assert [command.reason for command in commands if command.reason in ("smoke", "clear")][
        -1
    ] == "clear"


def test_the_console_is_served_and_ctrl_c_ends_the_launch_cleanly(workspace, graph):
    levels = graph.listen("surg_msgs/msg/SmokeLevel", "smoke/level")
    process = launch(workspace, graph, "source:=phantom", "console:=true")
    console = HTTPConnection(
        urlsplit(graph.wait(lambda: graph.status("console").get("url"))).netloc
    )
    console.request("GET", "/static/live/page.js")
    assert console.getresponse().status == 200
    graph.wait(lambda: levels and levels[-1].valid)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=20)[0]
    assert output.count("process has finished cleanly") == 4, output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["insufflator:=external", f"source:={BAG}"], "must not drive a real device"),
        (["model:=absent"], "error: model absent"),
    ],
)
def test_a_bad_launch_fails_and_names_the_cause(workspace, graph, arguments, cause):
    process = launch(workspace, graph, *arguments)
    output = process.communicate(timeout=60)[0]
    assert process.returncode != 0
    assert cause in output
    assert "Traceback" not in output


def test_a_launch_that_includes_ours_goes_on_when_our_nodes_end(
    workspace, graph, tmp_path, monkeypatch
):
    monkeypatch.setenv("BESIDE", f"until [ -e {tmp_path}/done ]; do sleep 0.1; done")
    process = launch(workspace, graph, "model:=absent")
    ended = (line for line in process.stdout if "process has" in line)
    assert sorted(next(ended).split("[")[2].split("-")[0] for _ in range(2)) == [
        "perception",
        "smoke_evacuation",
    ]
    (tmp_path / "done").touch()
    assert "finished cleanly" in next(ended)
    process.communicate()


def test_colcon_test_runs_the_installed_nodes(workspace):
    command = "python3 -m colcon test --paths src/surg_perception --event-handlers console_direct+"
    output = workspace(*command.split()).communicate()[0]
    assert re.search("100% tests passed.* out of 1", output), output
