"""Chooses `gauze_score` on the `val` split, and cross-validates that choice over its frames.

Few frames show gauze, so each is also scored under the shifts of `evaluate`. They may all be of one
case, so the folds are not by case.
"""

from pathlib import Path

import numpy as np
import typer
from common import Row, report

from surg_perception.arrays import Floats, size_of
from surg_perception.camera.field_of_view import find_field_of_view
from surg_perception.cli.options import ModelOption, OutOption, open_perceiver
from surg_perception.datasets.layouts import read_dataset
from surg_perception.evaluation.robustness import SHIFTS
from surg_perception.evaluation.scoring import pixel_counts
from surg_perception.gauze.pieces import find_gauze

SCORES = (0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
MAX_FALSE_ALARMS, FOLDS = 0.01, 5


def metrics(counts: Floats) -> tuple[Floats, Floats]:
    """IoU and false alarms. The last axis holds shared and joint pixels, alarms and bare frames."""
    shared, joint, alarms, bare = counts.T
    return shared / joint, alarms / bare


def best(counts: Floats) -> int:
    iou, false_alarms = metrics(counts)
    return int((iou - (false_alarms > MAX_FALSE_ALARMS) * (1 + false_alarms)).argmax())


def row(name: object, counts: Floats) -> Row:
    iou, false_alarms = metrics(counts)
    return {"gauze_score": name, "iou": iou.round(3), "false_alarms": false_alarms.round(4)}


def main(dataset: Path, out: OutOption, model: ModelOption = None) -> None:
    perceiver, rng = open_perceiver(model, "auto"), np.random.default_rng(0)
    folds = np.zeros((FOLDS, len(SCORES), 4))
    records = [r for r in read_dataset(dataset) if r.row.split == "val" and r.row.gauze]
    for index, record in enumerate(records):
        plain = record.image()
        labelled = record.gauze_mask(size_of(plain))
        for image in (plain, *(shift(plain, rng) for shift in SHIFTS.values())):
            field = find_field_of_view(image)
            logits = perceiver.loaded.backend.analyse(image, field).outputs.gauze_logits
            for counts, score in zip(folds[index % FOLDS], SCORES, strict=True):
                thresholds = perceiver.model.thresholds.model_copy(update={"gauze_score": score})
                mask, pieces = find_gauze(logits, field, thresholds)
                shared, found, true = pixel_counts(labelled, mask)
                counts += (shared, found + true - shared, bool(pieces) and not true, not true)
    total = folds.sum(axis=0)
    held_out = sum(own[best(total - own)] for own in folds)
    rows = [row(score, counts) for score, counts in zip(SCORES, total, strict=True)]
    chosen = row(f"{SCORES[best(total)]}, cross-validated", held_out)
    report({f"{len(records)} frames": [*rows, chosen]}, out / "gauze_score.json")


if __name__ == "__main__":
    typer.run(main)
