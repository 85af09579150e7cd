"""A teacher's labels for what a dataset leaves unknown.

The teacher is a network and a probe, which seldom make the same mistake. A label is added only
where they agree, and the rest stays unknown.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from surg_perception.arrays import Floats, Mask, size_of
from surg_perception.datasets.manifest import IGNORE, NOT_AN_INSTRUMENT, Record
from surg_perception.model.bundle import Description
from surg_perception.model.network import Network
from surg_perception.model.outputs import GAUZE_CHANNEL, INSTRUMENT_CHANNEL, VIEW_CLASSES
from surg_perception.training.acceleration import autocast
from surg_perception.training.labelling import with_recipe_labels
from surg_perception.training.recipe import Recipe
from surg_perception.training.teaching.prediction import as_batch, network_input, on_frame
from surg_perception.training.teaching.teacher import Features
from surg_perception.training.teaching.writing import Additions, write_dataset

_CLEAR_LOGIT, _SMOKY_LOGIT = -1.5, 1.5  # the mean of the two votes, which must also agree in sign
_SURE_GAUZE_LOGIT, _MIN_GAUZE_AREA = 2.5, 0.004
_SURE_VIEW = 0.9


def complete_dataset(
    records: Sequence[Record],
    teacher: Network,
    model: Description,
    recipe: Recipe,
    cache: Path,
    out: Path,
) -> None:
    features = Features(teacher, model, cache)
    # In a case that is mostly labelled, the labeller left out the doubtful frames on purpose.
    frames = Counter(record.row.case for record in records)
    labelled = Counter(record.row.case for record in records if record.row.smoke is not None)
    screened = {case for case in frames if 2 * labelled[case] > frames[case]}

    @torch.no_grad()
    def additions(record: Record) -> Additions:
        row, added = with_recipe_labels(record, recipe).row, Additions()
        coarse = row.source in recipe.coarse_sources
        lab = {row.source, row.case} & {*recipe.bench_sources, *recipe.ex_vivo_sources}
        outlined = row.instruments_by == "model" and bool(record.boxes) and not lab
        checked = coarse or outlined
        complete = row.instruments and row.gauze and row.smoke is not None and not checked
        if complete or row.view not in ("ok", None):
            return added
        assert teacher.probe is not None
        rgb, field = network_input(record.image(), model.architecture.input_size)
        with autocast(torch.device("cpu")):
            own = teacher.own_heads(teacher.normalise(as_batch(rgb)))
        masks, smoke, view = teacher.probe(features.of(rgb)[None].float(), own.masks.shape[2:])

        def votes(channel: int) -> tuple[Floats, Floats]:
            return on_frame(own.masks[0, channel], field), on_frame(masks[0, channel], field)

        if row.instruments is None:
            added.masks["instruments"] = agreed_mask(*votes(INSTRUMENT_CHANNEL))
            added.cells |= {"instruments_kind": "binary", "instruments_by": "model"}
        elif coarse:
            given = record.instrument_mask(field.frame_size)
            assert given is not None
            added.masks["instruments"] = _without_missed(given, *votes(INSTRUMENT_CHANNEL))
        elif outlined:
            added = without_spills(record, votes(INSTRUMENT_CHANNEL)[1])
        if row.gauze is None:
            added.masks["gauze"] = _gauze(record, *votes(GAUZE_CHANNEL))
            added.cells["gauze_by"] = "model"
        smoky = agreed_smoke(float(own.smoke[0, 0]), float(smoke))
        if row.smoke is None and smoky is not None and row.case not in screened:
            added.cells |= {"smoke": smoky, "smoke_by": "model"}
        sure_ok = ((own.view + view) / 2).softmax(1)[0, VIEW_CLASSES.index("ok")] > _SURE_VIEW
        if row.view is None and sure_ok and not lab:
            added.cells["view"] = "ok"
        return added

    progress = tqdm(records, "labelling", unit="frame", mininterval=2)
    write_dataset(((record, additions(record)) for record in progress), out)


def agreed_smoke(first: float, second: float) -> bool | None:
    mean = (first + second) / 2
    if first * second <= 0 or _CLEAR_LOGIT < mean < _SMOKY_LOGIT:
        return None
    return mean > 0


def agreed_mask(first: Floats, second: Floats) -> Mask:
    """1 where the mean logit is positive, and IGNORE on patches about which the two differ."""
    mask: Mask = (first + second > 0).astype(np.uint8)
    mask[_patches((first > 0) != (second > 0))] = IGNORE
    return mask


def _patches(pixels: Mask) -> Mask:
    """Without the thin rims along outlines."""
    kernel = np.ones((pixels.shape[1] // 128 * 2 + 1,) * 2, np.uint8)
    return cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)


def _without_missed(labelled: Mask, first: Floats, second: Floats) -> Mask:
    """A coarse label leaves some instruments out. They become unknown, not background."""
    missed = _patches((labelled == 0) & (first + second > 0))
    return np.where(missed, np.uint8(IGNORE), labelled)


def without_spills(record: Record, probe_logits: Floats) -> Additions:
    """In a box, SAM often takes in tissue. The probe finds it; a network has learnt it by heart."""
    given = record.instrument_mask(size_of(probe_logits))
    assert given is not None
    spilt = _patches((given > 0) & (given != IGNORE) & (probe_logits < 0))
    near = np.ones((given.shape[1] // 64 * 2 + 1,) * 2, np.uint8)
    spoilt = cv2.dilate(spilt.view(np.uint8), near)
    limit = np.subtract(size_of(given), 1)
    read_off = (row for row in record.tips if row.from_outline)
    wrong = [t for t in read_off if spoilt[tuple(np.clip(t.tip, 0, limit).astype(int)[::-1])]]
    mask = np.where(spilt, np.uint8(IGNORE), given)
    for tip in (row.tip for row in wrong):  # the outline round a wrong tip is no better
        cv2.circle(mask, tip.astype(int).tolist(), len(near), IGNORE, -1)
    return Additions({"instruments": mask}, wrong_tips=wrong)


def _gauze(record: Record, first: Floats, second: Floats) -> Mask:
    """A piece that is small, doubtful or in a specimen bag's box is left unknown."""
    mean = (first + second) / 2
    mask = _patches(np.maximum(first, second) > -1).view(np.uint8) * np.uint8(IGNORE)
    count, pieces = cv2.connectedComponents((mean > 0).view(np.uint8))
    bags = np.zeros(size_of(mask)[::-1], bool)
    for box in record.boxes:
        bags[box.window] |= box.type == NOT_AN_INSTRUMENT
    for own in (pieces == piece for piece in range(1, count)):
        agreed = min(first[own].mean(), second[own].mean()) > _SURE_GAUZE_LOGIT
        mask[own] = 1 if agreed and own.mean() > _MIN_GAUZE_AREA and not bags[own].any() else IGNORE
    return mask
