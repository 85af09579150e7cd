"""Every frame of a recording through the pipeline and the controller, on the stamps' clock."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from surg_perception.drawing.overlay import draw_evacuation, draw_overlay
from surg_perception.errors import FrameError
from surg_perception.evacuation.bench import Bench
from surg_perception.evacuation.settings import ControllerSettings
from surg_perception.evacuation.simulator import SimulatorSettings
from surg_perception.messages.json_results import result_object
from surg_perception.pipeline import Frame, Pipeline
from surg_perception.recordings.episodes import Episodes
from surg_perception.recordings.recording import Recording
from surg_perception.recordings.video import VideoWriter


@dataclass
class ReplaySummary:
    frames: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    evacuation: Episodes = field(default_factory=Episodes)  # in seconds from the first frame


def replay(recording: Recording, pipeline: Pipeline, out: Path) -> ReplaySummary:
    """Write results.jsonl and overlay.mp4. Both keep what is done if the run is cut short."""
    out.mkdir(parents=True, exist_ok=True)
    bench = Bench(ControllerSettings(), SimulatorSettings())
    summary = ReplaySummary()
    first_stamp = None
    with (
        (out / "results.jsonl").open("x") as lines,
        closing(VideoWriter(out / "overlay.mp4")) as video,
    ):
        for index, frame in enumerate(
            tqdm(recording.frames(), total=recording.count, unit="frame", disable=None)
        ):
            try:
                image = frame.decode()
            except FrameError as error:
                summary.skipped[str(error)] += 1
                continue
            result = pipeline.process(Frame(image, frame.stamp))
            command = bench.step(frame.stamp, result.smoke)
            flow = command.evacuation_l_per_min
            line = {"frame": index, "stamp": frame.stamp} | result_object(result)
            line |= {
                "evacuating": flow > 0,
                "evacuation_l_per_min": round(flow, 3),
                "reason": command.reason,
            }
            lines.write(json.dumps(line) + "\n")
            overlay = draw_overlay(image, result)
            draw_evacuation(overlay, flow, command.reason)
            video.write(overlay, frame.stamp)
            first_stamp = frame.stamp if first_stamp is None else first_stamp
            summary.frames += 1
            summary.evacuation.note(frame.stamp - first_stamp, flow > 0)
    return summary
