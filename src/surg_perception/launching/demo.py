"""The real nodes in closed loop, watched by one more node that writes a video and a report."""

import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from tqdm import tqdm

from surg_msgs.msg import InsufflatorCommand, InsufflatorState
from surg_perception.drawing.overlay import draw_evacuation
from surg_perception.errors import UserError
from surg_perception.files import require_empty_folder
from surg_perception.launching.isolation import private_domain
from surg_perception.launching.plan import NodePlan, Options, large_frame_environment, plan_nodes
from surg_perception.launching.session import running
from surg_perception.messages.images import Message, decode_image, seconds
from surg_perception.parameters.player import PHANTOM
from surg_perception.replay.episodes import Episodes
from surg_perception.ros.runtime import tool_node
from surg_perception.sources.video_writer import VideoWriter

REPORT_VERSION = 1
_FIRST_BURN_S, _BURN_PERIOD_S = 6, 40


class _Watcher:
    def __init__(self, node: Node, out: Path, progress: "tqdm[Any]") -> None:
        self._out = out
        self._progress = progress
        self._video: VideoWriter | None = None
        self._command = InsufflatorCommand(reason="starting")
        self._stamps: list[float] = []
        self._latencies: list[float] = []
        self._pressures: list[float] = []
        self._evacuation = Episodes()
        self._diagnostics: dict[str, str] = {}
        node.create_subscription(Image, "overlay", self._on_overlay, 25)
        node.create_subscription(InsufflatorCommand, "insufflator/command", self._on_command, 1)
        node.create_subscription(InsufflatorState, "insufflator/state", self._on_state, 1)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    @property
    def hears_perception(self) -> bool:
        return "backend" in self._diagnostics

    def close(self) -> None:
        if self._video is not None:
            self._video.close()

    def _on_command(self, message: Message) -> None:
        self._command = message

    def _on_state(self, message: Message) -> None:
        self._pressures.append(message.pressure_mmhg)

    def _on_diagnostics(self, message: Message) -> None:
        values = {pair.key: pair.value for status in message.status for pair in status.values}
        if "url" in values and "url" not in self._diagnostics:
            self._progress.clear()
            print(f"watch it at {values['url']}", file=sys.stderr)
        self._diagnostics |= values
        self._progress.total = int(self._diagnostics.get("frames") or 0) or None

    def _on_overlay(self, message: Message) -> None:
        stamp = seconds(message.header.stamp)
        self._stamps.append(stamp)
        self._latencies.append(time.time() - stamp)
        flow = self._command.evacuation_l_per_min
        self._evacuation.note(stamp - self._stamps[0], flow > 0)
        picture = decode_image(message)
        draw_evacuation(picture, flow, self._command.reason)
        if self._video is None:
            self._out.mkdir(parents=True, exist_ok=True)
            self._video = VideoWriter(self._out / "overlay.mp4")
        self._video.write(picture, stamp)
        self._progress.set_postfix_str(f"evacuation {flow:4.1f} L/min", refresh=False)
        self._progress.update()

    def report(self) -> dict[str, Any]:
        if not self._stamps:
            raise UserError("no frame was answered")
        answered = len(self._stamps)
        sent = max(int(self._diagnostics.get("sent", 0)), answered)
        duration = self._stamps[-1] - self._stamps[0]
        pressures = min(self._pressures, default=0.0), max(self._pressures, default=0.0)
        return {
            "format_version": REPORT_VERSION,
            "backend": self._diagnostics.get("backend"),
            "backend_reason": self._diagnostics.get("backend_reason"),
            "frames_sent": sent,
            "frames_answered": answered,
            "camera_rate_hz": round((sent - 1) / duration, 1) if duration else None,
            "overlay_latency_ms": round(1000 * statistics.median(self._latencies), 1),
            "evacuation_s": self._evacuation.spans,
            "pressure_range_mmhg": [round(pressure, 2) for pressure in pressures],
        }


def _for_demo(node: NodePlan, out: Path, phantom_s: int | None) -> NodePlan:
    burns_s = range(_FIRST_BURN_S, phantom_s or _BURN_PERIOD_S, _BURN_PERIOD_S)
    parameters: dict[str, dict[str, object]] = {
        "insufflator_sim": {"burns_s": [float(start) for start in burns_s]},
        "player": {"phantom_s": float(phantom_s)} if phantom_s else {},
        "console": {"console_recordings": str(out)},
    }
    return replace(node, parameters=node.parameters | parameters.get(node.executable, {}))


def run_demo(options: Options, out: Path, phantom_s: int | None = None) -> dict[str, Any]:
    """Returns the report, which is also left in `out`."""
    require_empty_folder(out)
    cv2.setNumThreads(0)
    namespace = f"demo_{os.getpid()}"
    options = replace(
        options, namespace=namespace, insufflator="sim", source=options.source or PHANTOM
    )
    with private_domain(), tempfile.TemporaryFile("w+") as log:
        *nodes, source = [_for_demo(node, out, phantom_s) for node in plan_nodes(options)]
        os.environ |= large_frame_environment()
        with (
            running(nodes, log=log) as session,
            tool_node("demo", namespace) as (node, executor),
            tqdm(desc="demo", unit="frame", mininterval=1, delay=1e-3, leave=False) as progress,
            closing(_Watcher(node, out, progress)) as watcher,
        ):
            while (status := session.exit_status()) is None:
                executor.spin_once(timeout_sec=0.1)
                if watcher.hears_perception and len(session.processes) == len(nodes):
                    session.start(source)
        if status:
            log.seek(0)
            lines = log.read().splitlines()
            causes = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
            raise UserError(causes[0] if causes else "a node crashed:\n" + "\n".join(lines[-30:]))
    report = watcher.report()
    (out / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    return report
