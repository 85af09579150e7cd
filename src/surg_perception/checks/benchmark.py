"""Proves a machine: each backend's results against the FP32 reference, and then its speed."""

import logging
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from tqdm import tqdm

from surg_perception.arrays import Image
from surg_perception.checks import agreement
from surg_perception.checks.machine import find_gpus, installed_versions, processor_name
from surg_perception.checks.timing import RATE_HZ, PerceiverStopwatch, Stopwatch
from surg_perception.errors import FrameError, UserError
from surg_perception.model import backends
from surg_perception.model.bundle import Bundle
from surg_perception.model.loading import LoadedModel
from surg_perception.perceiver import Perceiver
from surg_perception.simulation.phantom.scene import Phantom

FORMAT_VERSION = 1
SIZES = {"720x576": (720, 576), "1080p": (1920, 1080), "4K": (3840, 2160)}
REFERENCE = "reference"

_FRAMES = 12  # 300 MB at 4K, and more than a processor's cache holds at 1080p
_MAX_FRAME_STEP = 25  # spreads the stills over a recording's first seconds
_TURNS = 10  # subjects take turns, so that a slow spell of the machine falls on all alike
_LIBRARIES = ("numpy", "openvino", "torch", "torch-tensorrt", "torch-tensorrt-rtx")
_LOGGER = logging.getLogger(__name__)

Report = dict[str, Any]  # benchmark.json, described in docs/speed.md
Subject = LoadedModel | Callable[[Image], object]  # timed in a perceiver, or as it is


class Sample(NamedTuple):
    stills: list[Image]  # far apart, for comparing results on many scenes
    clip: list[Image]  # consecutive, for timing: tracking costs more when tips leap


def sample_frames(recording: Path | None, topic: str | None = None) -> Sample:
    """A few frames of a recording, or of the phantom."""
    if recording is None:
        phantom = Phantom()
        return Sample(
            [phantom.render(index / 4, 0.03 * index).image for index in range(_FRAMES)],
            [phantom.render(index / RATE_HZ, 0.1).image for index in range(_FRAMES)],
        )
    from surg_perception.sources.opening import open_recording  # needs PyAV and rosbags

    opened = open_recording(recording, topic)
    step = min(max((opened.count or 0) // _FRAMES, 1), _MAX_FRAME_STEP)
    stills = range(0, step * _FRAMES, step)
    clip = range(start := (stills.stop - _FRAMES) // 2, start + _FRAMES)  # amid the stills
    images = {}
    for index, frame in enumerate(islice(opened.frames(), stills.stop)):
        if index in stills or index in clip:
            try:
                images[index] = frame.decode()
            except FrameError as error:
                _LOGGER.warning("skipping a frame: %s", error)
    sample = Sample(*([images[i] for i in wanted if i in images] for wanted in (stills, clip)))
    if not (sample.stills and sample.clip):
        raise UserError(f"{recording} has too few frames that can be read")
    return sample


def run_benchmark(
    bundle: Bundle,
    sample: Sample,
    seconds: float,
    peers: Mapping[str, Subject] | None = None,
) -> Report:
    """Each backend, and each of `peers`, is timed for `seconds` at each size."""
    cv2.setNumThreads(0)  # as in the perception node
    reference = LoadedModel(bundle.description, backends.reference_backend(bundle))
    models, verdicts = _open_backends(bundle)
    differences: dict[str, list[dict[str, float]]] = {name: [] for name in models}
    subjects: dict[str, Subject] = {**models, REFERENCE: reference, **(peers or {})}
    timings = []
    with tqdm(total=len(SIZES) * (_TURNS + 1), disable=None, leave=False) as progress:
        for size_name, size in SIZES.items():
            _announce(progress, f"{size_name}: checking")
            _compare(models, reference, [cv2.resize(s, size) for s in sample.stills], differences)
            progress.update()
            _announce(progress, f"{size_name}: timing")
            clip = [cv2.resize(frame, size) for frame in sample.clip]
            watches = {name: _stopwatch(subject, clip) for name, subject in subjects.items()}
            for _ in range(_TURNS):
                for watch in watches.values():
                    watch.run_turn(seconds / _TURNS)
                progress.update()
            timings += _timing_rows(size_name, watches, models)
    for name in models:
        verdicts[name] = _verdict(differences[name], [t for t in timings if t["subject"] == name])
    return {
        "format_version": FORMAT_VERSION,
        "model": bundle.description.name,
        "machine": _machine(reference, models),
        "backends": {name: verdicts[name] for name in backends.BEST_FIRST},
        "timings": timings,
    }


def _announce(progress: "tqdm[Any]", step: str) -> None:
    progress.set_description(step)
    if progress.disable:  # not on a terminal
        _LOGGER.info(step)


def _open_backends(bundle: Bundle) -> tuple[dict[str, LoadedModel], dict[str, Report]]:
    """Those that open, and a verdict on each of the others."""
    models: dict[str, LoadedModel] = {}
    verdicts: dict[str, Report] = {}
    for name in backends.BEST_FIRST:
        _LOGGER.info("opening backend %s", name)
        try:
            opened = backends.open_backend(bundle, name)
        except UserError as error:
            status = "disagrees" if isinstance(error, backends.SelfCheckError) else "unavailable"
            verdicts[name] = {"status": status, "reason": str(error).partition(": ")[2]}
        else:
            models[name] = LoadedModel(bundle.description, opened.backend, name)
    return models, verdicts


def _compare(
    models: Mapping[str, LoadedModel],
    reference: LoadedModel,
    frames: Sequence[Image],
    differences: Mapping[str, list[dict[str, float]]],
) -> None:
    """As stills, so that one flipped result cannot change the frames after it."""
    judge = Perceiver(loaded=reference)
    perceivers = {name: Perceiver(loaded=model) for name, model in models.items()}
    for frame in frames:
        expected = judge.process(frame)
        for name, perceiver in perceivers.items():
            differences[name].append(agreement.differences(perceiver.process(frame), expected))


def _stopwatch(subject: Subject, frames: Sequence[Image]) -> Stopwatch:
    if isinstance(subject, LoadedModel):
        return PerceiverStopwatch(subject, frames)
    return Stopwatch(subject, frames)


def _timing_rows(
    size: str, watches: Mapping[str, Stopwatch], models: Mapping[str, LoadedModel]
) -> list[Report]:
    rows = {
        name: {"size": size, "subject": name} | watch.summary() for name, watch in watches.items()
    }
    fastest: Any = min(rows[name]["p50_ms"] for name in models or [REFERENCE])
    return [row | {"ratio": round(row["p50_ms"] / fastest, 2)} for row in rows.values()]


def _verdict(differences: Sequence[dict[str, float]], timings: Sequence[Report]) -> Report:
    measures = agreement.summarise(differences)
    causes = [
        f"{measure.name} differs in {measure.frames_over} of {measure.frames} frames"
        for measure in measures
        if not measure.agrees
    ]
    if failed := sum(row["views"].get("unknown", 0) for row in timings):
        causes.append(f"it failed on {failed} frames while it was timed")
    return {
        "status": "disagrees" if causes else "agrees",
        "reason": ", ".join(causes),
        "measures": [asdict(measure) for measure in measures],
    }


def _machine(reference: LoadedModel, models: Mapping[str, LoadedModel]) -> Report:
    versions = installed_versions()
    return {
        "processor": processor_name(),
        "cores": len(os.sched_getaffinity(0)),
        "cpu_precision": getattr(models.get("cpu", reference).backend, "precision", "f32"),
        "gpus": [asdict(gpu) for gpu in find_gpus()],
        "platform": platform.platform(),
        "python": platform.python_version(),
        "libraries": {name: versions[name] for name in _LIBRARIES if name in versions},
    }
