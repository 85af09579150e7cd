"""The nodes as child processes, for machines without `ros2 launch`."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from surg_perception.launching.plan import NodePlan

_GRACE_S = 1.6
_PR_SET_PDEATHSIG = 1


def start_node(
    node: NodePlan, ros_arguments: Sequence[str] = (), log: IO[str] | None = None
) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", node.module, "--ros-args"]
    if node.namespace:
        command += ["-r", f"__ns:=/{node.namespace.strip('/')}"]
    for name, target in node.remappings:
        command += ["-r", f"{name}:={target}"]
    for path in node.parameter_files:
        command += ["--params-file", str(path)]
    command += [*ros_arguments, "--ros-args"]
    for name, value in node.parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return subprocess.Popen(
        command,
        env=os.environ | node.environment,
        stdout=log,
        stderr=log,
        start_new_session=True,  # Ctrl-C reaches this process alone, which ends the nodes in order
        preexec_fn=partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def stop_nodes(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _GRACE_S
    for process in processes:
        try:
            process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Session:
    """Lasts until Ctrl-C, or until a node ends that the others need."""

    def __init__(self, ros_arguments: Sequence[str], log: IO[str] | None) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self.interrupted = threading.Event()
        self._plans: list[NodePlan] = []
        self._ros_arguments, self._log = ros_arguments, log

    def start(self, node: NodePlan) -> None:
        self.processes.append(start_node(node, self._ros_arguments, self._log))
        self._plans.append(node)

    def exit_status(self) -> int | None:
        """None while it lasts."""
        ended = [
            status
            for plan, process in zip(self._plans, self.processes, strict=True)
            if (status := process.poll()) is not None and plan.ends_the_others(status)
        ]
        if ended:
            return max(abs(status) for status in ended)
        return 0 if self.interrupted.is_set() else None


@contextmanager
def running(
    nodes: Sequence[NodePlan], ros_arguments: Sequence[str] = (), log: IO[str] | None = None
) -> Iterator[Session]:
    session = Session(ros_arguments, log)
    handlers = {
        number: signal.signal(number, lambda *_: session.interrupted.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        for node in nodes:
            session.start(node)
        yield session
    finally:
        stop_nodes(session.processes)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_nodes(nodes: Sequence[NodePlan], ros_arguments: Sequence[str]) -> int:
    with running(nodes, ros_arguments) as session:
        while (status := session.exit_status()) is None:
            time.sleep(0.05)
    return status
