"""Each process is killed and frozen in turn, while the plant evacuates."""

import signal
import time

import pytest

from surg_perception.messages.evacuation import read_command
from surg_perception.messages.images import seconds

COMMAND, STATE = "surg_msgs/msg/InsufflatorCommand", "surg_msgs/msg/InsufflatorState"
NODES = {
    "insufflator_sim": {"burns_s": list(range(0, 600, 5)), "sensor_delay_s": 0},
    "smoke_evacuation": {"no_progress_s": 300},
    "perception": {},
    "player": {"phantom_s": 600},
}


def wait_for_evacuation(graph, states):
    since = time.time()
    graph.wait(
        lambda: (
            states and seconds(states[-1].header.stamp) > since and states[-1].evacuation_l_per_min
        )
    )


@pytest.mark.parametrize("victim", NODES)
def test_evacuation_stops_within_500_ms_and_resumes(graph, victim):
    states, commands = (
        graph.listen(STATE, "insufflator/state"),
        graph.listen(COMMAND, "insufflator/command"),
    )
    # Smoke that never clears would white the phantom out, so the plant leaks freely.
    nodes = NODES | {
        "insufflator_sim": NODES["insufflator_sim"] | {"leak_l_per_min": 20, "volume_l": 1}
    }
    processes = {name: graph.start(name, **parameters) for name, parameters in nodes.items()}
    watched = commands if victim == "insufflator_sim" else states
    for harm in (signal.SIGSTOP, signal.SIGKILL):
        wait_for_evacuation(graph, states)
        processes[victim].send_signal(harm)
        # The plant's own stamps tell the time: a slow test machine cannot fail this.
        limit = time.time() + 0.5
        graph.wait(lambda limit=limit: watched and seconds(watched[-1].header.stamp) > limit + 1)
        late = [message for message in watched if seconds(message.header.stamp) > limit]
        assert not any(message.evacuation_l_per_min for message in late)
        if harm == signal.SIGSTOP:
            processes[victim].send_signal(signal.SIGCONT)
        else:
            graph.start(victim, **nodes[victim])
    wait_for_evacuation(graph, states)


def test_modes_and_a_recorded_command(graph):
    states, commands = (
        graph.listen(STATE, "insufflator/state"),
        graph.listen(COMMAND, "insufflator/command"),
    )
    graph.start("insufflator_sim", sensor_delay_s=0)
    controller = graph.start("smoke_evacuation", real_device=True)
    graph.wait(lambda: commands and commands[-1].reason == "off")

    def set_mode(mode, flow=0.0):
        service = "surg_msgs/srv/SetEvacuationMode"
        return graph.call(service, "insufflator/set_mode", mode=mode, flow_l_per_min=flow)

    assert set_mode("auto").message == "no smoke level"
    assert not set_mode("on").success
    assert not set_mode("manual", 99.0).success
    assert set_mode("manual", 6.0).success
    graph.wait(lambda: states and states[-1].evacuation_l_per_min == 6)
    assert graph.call("std_srvs/srv/Trigger", "insufflator/reset").success

    recorded = commands[-1]
    assert read_command(recorded).evacuation_l_per_min == 6
    controller.kill()
    graph.wait(lambda: states[-1].evacuation_l_per_min == 0)
    player = graph.node.create_publisher(type(recorded), "insufflator/command", 1)
    states.clear()
    graph.wait(lambda: len(states) > 30, meanwhile=lambda: player.publish(recorded))
    assert not any(state.evacuation_l_per_min for state in states)
