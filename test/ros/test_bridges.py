import math
import os
import pty
import select
import subprocess
import time
import tty

import pytest
from support.common import CLI, assert_refused, cli

from surg_msgs.msg import InsufflatorCommand, InsufflatorState


def check(graph, meanwhile=None):
    command = [*CLI, "check-bridge", "--no-patient"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    graph.processes.append(process)
    graph.wait(lambda: process.poll() is not None, 120, meanwhile)
    return process.returncode, process.stdout.read()


def test_the_simulator_passes(graph):
    graph.start("insufflator_sim")
    status, output = check(graph)
    assert (status, output.count("ok ")) == (0, 17), output


def test_the_example_bridge_passes(graph):
    device, port = pty.openpty()
    tty.setraw(port)
    closed_until = 0.0

    def microcontroller():
        nonlocal closed_until
        if select.select([device], [], [], 0)[0]:
            closed_until = (time.monotonic() + 0.15) * os.read(device, 99).endswith(b"1")
        os.write(device, b"14.1 2.0 %d\n" % (12 * (time.monotonic() < closed_until)))

    graph.start_example("relay_bridge.py", port=os.ttyname(port))
    status, output = check(graph, microcontroller)
    assert status == 0, output


def test_a_bridge_that_trusts_every_command_fails(graph):
    state = InsufflatorState(sender_id="naive", max_evacuation_l_per_min=12.0)
    states = graph.node.create_publisher(InsufflatorState, "insufflator/state", 1)

    def obey(command):
        if not math.isnan(command.evacuation_l_per_min):
            state.evacuation_l_per_min = command.evacuation_l_per_min

    def report():
        state.sequence += 1
        states.publish(state)

    graph.node.create_subscription(InsufflatorCommand, "insufflator/command", obey, 1)
    status, output = check(graph, report)
    assert status == 1
    for line in (
        "ok     stops on zero",
        "FAILED stops when",
        "FAILED refuses a rec",
        "FAILED stamps",
    ):
        assert line in output


def test_it_does_not_fight_a_controller(graph):
    commands = graph.listen("surg_msgs/msg/InsufflatorCommand", "insufflator/command")
    graph.start("insufflator_sim")
    graph.start("smoke_evacuation")
    graph.wait(lambda: commands)
    assert "stop it first" in check(graph)[1]
    assert not any(command.evacuation_l_per_min for command in commands)


@pytest.mark.usefixtures("graph")
def test_it_needs_to_be_told_that_there_is_no_patient():
    assert_refused(cli("check-bridge"), "--no-patient")
