"""Before and after, on labelled frames that the adapted model has not learnt from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from surg_perception.arrays import Floats, size_of
from surg_perception.datasets.manifest import Record
from surg_perception.evaluation.scoring import FrameScore, score_frame
from surg_perception.perceiver import Perceiver
from surg_perception.result import FrameResult

_INSTRUMENT_DICE, _TIPS = "Instrument Dice", "Tips found"
_MIN_GAIN = 0.005
_MAX_LOSS = 0.01
_TIP_TOLERANCE = 0.03  # of the frame's width


@dataclass(frozen=True)
class Metric:
    name: str
    before: float
    after: float


@dataclass(frozen=True)
class ComparedFrame:
    record: Record
    before: FrameResult
    after: FrameResult
    metrics: list[Metric]


@dataclass(frozen=True)
class Comparison:
    frames: list[ComparedFrame]
    metrics: list[Metric]  # pooled over the frames
    keeps_false_gauze: bool = False  # that head was not taught, and finds gauze where there is none

    @property
    def lacks_tips(self) -> bool:
        """They were retrained with the masks, and there was no label to score them by."""
        names = {metric.name for metric in self.metrics}
        return _INSTRUMENT_DICE in names and _TIPS not in names

    @property
    def better(self) -> list[str]:
        return [metric.name for metric in self.metrics if metric.after - metric.before >= _MIN_GAIN]

    @property
    def worse(self) -> list[str]:
        return [metric.name for metric in self.metrics if metric.before - metric.after > _MAX_LOSS]

    @property
    def is_better(self) -> bool:
        """A new type always gains, so that must not hide a loss in the masks."""
        return bool(self.better) and not any("Dice" in name for name in self.worse)


def compare(
    records: Sequence[Record], start: Perceiver, tuned: Perceiver, heads: Collection[str]
) -> Comparison:
    """`heads` are those that were taught."""
    frames, all_counts, has_false_gauze = [], [], False
    for record in records:
        image = record.image()
        results = start.process(image), tuned.process(image)
        before, after = (
            _counts(score_frame(record, result, perceiver.model), heads, image.shape[1])
            for result, perceiver in zip(results, (start, tuned), strict=True)
        )
        counts = {name: np.array([before[name], after[name]]) for name in before}
        frames.append(ComparedFrame(record, *results, _metrics([counts])))
        all_counts.append(counts)
        if results[1].gauze and (labelled := record.gauze_mask(size_of(image))) is not None:
            has_false_gauze |= not labelled.any()
    return Comparison(frames, _metrics(all_counts), has_false_gauze and "gauze" not in heads)


def _counts(score: FrameScore, heads: Collection[str], width: int) -> dict[str, tuple[int, int]]:
    """The numerator and denominator of each metric."""
    counts = {}
    for head, name, pixels in (
        ("instruments", _INSTRUMENT_DICE, score.instrument_pixels),
        ("gauze", "Gauze Dice", score.gauze_pixels),
    ):
        if head in heads and pixels is not None:
            shared, found, labelled = pixels
            counts[name] = 2 * shared, found + labelled
    if "instruments" in heads:
        near = [error <= _TIP_TOLERANCE * width for error in score.tip_errors]
        counts[_TIPS] = sum(near), len(near)
    if "types" in heads:
        counts["Right types"] = sum(a == b for a, b in score.types), len(score.types)
    return counts


def _metrics(frames: Sequence[dict[str, Floats]]) -> list[Metric]:
    """Each frame has counts of shape (2, 2): before and after, by numerator and denominator."""
    metrics = []
    for name in dict.fromkeys(name for counts in frames for name in counts):
        right, total = np.sum([counts[name] for counts in frames if name in counts], axis=0).T
        if total.any():  # nothing labelled and nothing found is a perfect score
            metrics.append(Metric(name, *np.where(total, right / total.clip(1), 1).tolist()))
    return metrics
