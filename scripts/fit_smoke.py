"""Scores the smoke meter on labelled clips and rendered smoke; --refit fits its thresholds first.

    python scripts/fit_smoke.py DATASET [--model BUNDLE] [--refit] [--test]

The network runs once for each model, and its answers are cached. Only training clips and rendered
smoke are fitted to. The freeze detector is left out: `evaluate` has it.
"""

import hashlib
import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import typer

from surg_perception import Perceiver
from surg_perception.arrays import Image
from surg_perception.camera.field_of_view import find_field_of_view, lit_pixels, shrink
from surg_perception.cli.options import ModelOption, note
from surg_perception.evaluation.clip_smoke import SmokeScorer, Span, score_evacuation
from surg_perception.evaluation.clips import LIGHTINGS, Clip, read_clips, relit
from surg_perception.model.bundle import Thresholds
from surg_perception.parameters.evacuation import ControllerSettings
from surg_perception.parameters.simulator import SimulatorSettings
from surg_perception.simulation.closed_loop import ClosedLoop
from surg_perception.simulation.phantom.noise import smooth_noise
from surg_perception.simulation.phantom.smoke import veil
from surg_perception.smoke import appearance
from surg_perception.smoke.meter import (
    FITTED,
    THRESHOLDS_FILE,
    MeterThresholds,
    SmokeMeter,
    network_reading,
)
from surg_perception.smoke.reading import LIKELY, Smoke
from surg_perception.view.classification import ViewFilter, view_probabilities
from surg_perception.view.status import View

CANDIDATES = {
    "onset_probability": (0.5, 0.6, 0.7, 0.75, 0.8, 0.85),
    "onset_veil": (0.06, 0.08, 0.1, 0.12, 0.14, 0.17, 0.2, 0.25, 0.3),
    "darkness_weight": (0.0, 1.0, 2.0, 4.0),
    "sure_probability": (0.7, 0.8, 0.85, 0.9, 0.92, 0.94, 0.96, 0.98),
    "sure_level": (0.15, 0.2, 0.25, 0.3, 0.35, 0.4),
    "mist_veil": (0.4, 0.5, 0.6, 0.7, 0.8, 1.0),
}
RENDERED = {  # the level, and the colour as blue, green, red
    "rendered light smoke": (0.25, (175.0, 170.0, 180.0)),
    "rendered dense smoke": (0.55, (175.0, 170.0, 180.0)),
    "rendered orange mist": (0.75, (60.0, 115.0, 190.0)),
}
RENDERED_FROM_S, RENDERED_TO_S, RISE_S = 2.0, 3.2, 0.3
VIEWS = list(View)
Frames = Iterable[tuple[float, Image]]
Look = Callable[[], appearance.Appearance]


@dataclass(frozen=True)
class Stream:
    condition: str
    name: str
    frames: list[tuple[float, float, Look, View, float]]  # as `judge` takes them
    smoky: tuple[Span, ...]
    clear: tuple[Span, ...]

    def from_time(self, start: float, condition: str, smoky: tuple[Span, ...]) -> "Stream":
        frames = [frame for frame in self.frames if start <= frame[-1] < start + 1.5]
        return Stream(condition, f"{self.name} from {start:g} s", frames, smoky, self.clear)


class Cache:
    """For each frame: its time, the network's reading, the view, and its `Appearance`."""

    def __init__(self, perceiver: Perceiver, folder: Path) -> None:
        self._perceiver = perceiver
        key = perceiver.model.model_dump_json() + inspect.getsource(appearance)
        self._folder = folder / hashlib.sha256(key.encode()).hexdigest()[:16]
        self._folder.mkdir(parents=True, exist_ok=True)

    def frames(self, name: str, pictures: Callable[[], Frames]) -> list[Any]:
        path = self._folder / f"{name}.npy"
        if not path.exists():
            note(f"running the network: {name}")
            np.save(path, np.array(list(self._measure(pictures())), np.float32))
        return [
            (
                probability,
                level,
                partial(appearance.Appearance, *rest, row[7:]),
                VIEWS[int(view)],
                time,
            )
            for row in np.load(path)
            for time, probability, level, view, *rest in [row[:7].tolist()]
        ]

    def _measure(self, pictures: Frames) -> Iterator[list[float]]:
        model, backend = self._perceiver.model, self._perceiver.loaded.backend
        views = ViewFilter(model.thresholds.unusable_view)
        for time, picture in pictures:
            analysis = backend.analyse(picture, find_field_of_view(picture))
            view = views.update(view_probabilities(analysis.outputs.view, "bench"), time)
            *numbers, pattern = appearance.measure(analysis.picture)
            reading = network_reading(analysis.outputs, model.thresholds)
            yield [time, *reading, VIEWS.index(view), *numbers, *pattern]


def with_smoke(frames: Frames, level: float, colour: tuple[float, ...]) -> Frames:
    rng = np.random.default_rng(0)
    first, second = (0.5 * smooth_noise(rng, (64, 48), 3, 3) for _ in range(2))
    for time, picture in takewhile(lambda frame: frame[0] < RENDERED_TO_S, frames):
        now = level * float(np.clip((time - RENDERED_FROM_S) / RISE_S, 0, 1))
        wisps = first * np.cos(time) + second * np.sin(time)
        smoky = veil(picture, wisps, now, np.array(colour))
        yield time, np.where(lit_pixels(picture)[..., None], smoky, picture)


def streams_of(clip: Clip, answers: Cache, size: tuple[int, int]) -> Iterator[Stream]:
    @cache
    def pictures() -> list[tuple[float, Image]]:
        return [(t, shrink(find_field_of_view(i).crop(i), size)) for t, i in clip.frames()]

    def altered(change: Callable[[Frames], Frames]) -> Frames:
        return change(islice(pictures(), 0, None, 3))  # a third of the frames, as on a slow machine

    def stream(condition: str, frames: Callable[[], Frames]) -> Stream:
        measured = answers.frames(f"{clip.path.stem}, {condition}", frames)
        return Stream(condition, clip.path.stem, measured, clip.row.smoky_s, clip.row.clear_s)

    yield (plain := stream("as recorded", pictures))
    for name, gains in LIGHTINGS.items():
        yield stream(name, partial(altered, lambda fs, g=gains: ((t, relit(p, g)) for t, p in fs)))
    for start, end in plain.smoky:
        for at in np.arange((start + min(end, start + 2)) / 2, end - 0.5, 3).tolist():
            yield plain.from_time(at, "begun in smoke", ((at, end),))
    for start, end in plain.clear:
        for at in np.arange(start + 1, end - 1.5, 1.0).tolist():
            yield plain.from_time(at, "begun in clear time", ())
    opening = [frame for frame in plain.frames if frame[-1] < RENDERED_TO_S]
    usable = np.mean([frame[3] is View.OK for frame in opening]) > 0.8
    if usable and plain.clear and plain.clear[0][0] == 0 and plain.clear[0][1] >= RENDERED_TO_S:
        for name, (level, colour) in RENDERED.items():
            made = stream(name, partial(altered, partial(with_smoke, level=level, colour=colour)))
            smoky = ((RENDERED_FROM_S + RISE_S / 2, RENDERED_TO_S),)
            yield replace(made, smoky=smoky, clear=((0, RENDERED_FROM_S),))


def joined(first: Stream, second: Stream) -> Stream:
    """The last clear seconds of one clip, then the first seconds of another."""
    end = min(first.clear[-1][1], first.frames[-1][-1])
    tail = [frame for frame in first.frames if end - 2 <= frame[-1] < end]
    head = [(*frame[:-1], frame[-1] + end) for frame in second.frames if frame[-1] < 2]
    clear = ((end, end + min(2, second.clear[0][1])),)
    return Stream("joined", f"{first.name} + {second.name}", tail + head, (), clear)


def all_streams(clips: list[Clip], answers: Cache, size: tuple[int, int]) -> list[Stream]:
    streams = [stream for clip in clips for stream in streams_of(clip, answers, size)]
    plain = [s for s in streams if s.condition == "as recorded" and s.clear and not s.clear[0][0]]
    return streams + [joined(first, second) for first in plain for second in plain]


def score(stream: Stream, thresholds: MeterThresholds | None) -> dict[str, Any]:
    """Without thresholds, of the network alone."""
    meter = SmokeMeter(Thresholds(), thresholds or FITTED)
    loop, evacuating = ClosedLoop(ControllerSettings(), SimulatorSettings()), []
    for frame in stream.frames:
        probability, level, _, view, time = frame
        smoke = meter.judge(*frame) if thresholds else Smoke(probability, level, view is View.OK)
        evacuating.append(loop.step(time, smoke).evacuation_l_per_min > 0)
    times = np.array([frame[-1] for frame in stream.frames])
    return score_evacuation(times, np.array(evacuating), stream.smoky, stream.clear)


def errors(metrics: dict[str, Any]) -> int:
    return int(metrics["episodes"] - metrics["caught_in_time"] + metrics["false_starts"])


def fit(streams: list[Stream]) -> MeterThresholds:
    """Each threshold in turn takes the middle of its values with the fewest errors."""
    best = FITTED
    likely = [s for s in streams if max(frame[0] for frame in s.frames) >= LIKELY]
    for name, values in CANDIDATES.items():
        trials = [best.model_copy(update={name: value}) for value in values]
        # Where the network never finds smoke likely, only the threshold for mist can matter.
        affected = streams if name == "mist_veil" else likely
        counts = [sum(errors(score(stream, trial)) for stream in affected) for trial in trials]
        note(f"errors by {name}: {dict(zip(values, counts, strict=True))}")
        ties = [trial for trial, count in zip(trials, counts, strict=True) if count == min(counts)]
        best = ties[len(ties) // 2]
    return best


def report(title: str, streams: list[Stream], thresholds: MeterThresholds) -> None:
    print(f"\n| {title} | In time | False starts | Network alone: in time | False starts |")
    print("|---|---|---|---|---|")
    groups, failures = defaultdict(list), []
    for stream in streams:
        groups[stream.condition].append((ours := score(stream, thresholds), score(stream, None)))
        if errors(ours):
            delays = [episode["delay_s"] for episode in ours["episode_list"]]
            at = ours["false_starts_at_s"]
            failures.append(f"{stream.name}, {stream.condition}: delays {delays}, false at {at}")
    for condition, pairs in groups.items():
        cells = [
            "{caught_in_time} of {episodes} | {false_starts} in {clear_s:.0f} s".format(**m)
            for m in map(SmokeScorer.pool, zip(*pairs, strict=True))
        ]
        print(f"| {condition} | {' | '.join(cells)} |")
    print("", *failures, sep="\n")


def main(
    dataset: Path,
    model: ModelOption = None,
    refit: bool = typer.Option(False, help="Fit the thresholds, and rewrite their file."),
    test: bool = typer.Option(False, help="Also score the test clips."),
    cache_folder: Path = Path("out/smoke-cache"),
) -> None:
    cv2.setNumThreads(0)
    perceiver = Perceiver(model=model)
    answers, size = Cache(perceiver, cache_folder), perceiver.model.architecture.input_size
    training = all_streams(read_clips(dataset, "train"), answers, size)
    thresholds = fit(training) if refit else FITTED
    if refit:
        THRESHOLDS_FILE.write_text(json.dumps(thresholds.model_dump(), indent=2) + "\n")
    print(thresholds)
    report("Training clips", training, thresholds)
    if test:
        report("Test clips", all_streams(read_clips(dataset, "test"), answers, size), thresholds)


if __name__ == "__main__":
    typer.run(main)
