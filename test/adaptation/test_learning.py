import json
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from support.common import overlap

from surg_perception.adaptation import run, tuning
from surg_perception.adaptation.carrying import carry_labels
from surg_perception.adaptation.comparison import Comparison, Metric, compare
from surg_perception.adaptation.gating import as_batch, fit_view_offset
from surg_perception.adaptation.outcome import Outcome
from surg_perception.adaptation.plan import plan_adaptation
from surg_perception.camera.field_of_view import find_field_of_view, shrink
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.manifest import IGNORE, BoxRow
from surg_perception.errors import UserError
from surg_perception.files import write_picture
from surg_perception.model.bundle import load_bundle
from surg_perception.model.weights import load_network

assert_same = partial(torch.testing.assert_close, atol=0.01, rtol=0)  # stored weights are rounded


def bar_on_drape(step):
    image = np.full((128, 192, 3), (200, 120, 40), np.uint8)
    mask = np.zeros((128, 192), np.uint8)
    mask[20 + 8 * step : 50 + 8 * step, :120] = 255
    image[mask > 0] = 235
    return image, mask


@pytest.fixture
def rig(tmp_path):
    """Five frames with black-and-white masks, and nothing else."""
    for step in range(5):
        for name, picture in zip(("images", "instruments"), bar_on_drape(step), strict=True):
            write_picture(tmp_path / f"rig/{name}/bench_{step}.png", picture)
    return read_dataset(tmp_path / "rig")


def heads(network, image):
    with torch.no_grad():
        return network(as_batch(shrink(find_field_of_view(image).crop(image), (96, 64))))


@pytest.mark.usefixtures("no_export")
def test_it_learns_its_rig_and_a_new_type_and_changes_nothing_else(job, rig, phantom, tmp_path):
    box = BoxRow(image="", type="bar", x0=0, y0=0, x1=192, y1=128)
    rig = [replace(record, boxes=[box]) for record in rig]
    job = replace(job, recipe=job.recipe.model_copy(update={"steps": 130, "learning_rate": 0.005}))
    progress = []
    outcome = run.adapt(job, rig, None, tmp_path / "out", lambda _, share: progress.append(share))
    assert progress == sorted(progress)
    assert (len(outcome.comparison.frames), outcome.labelled_count) == (2, 5)
    bundle = load_bundle(tmp_path / "out")
    assert json.loads((bundle.folder / "bundle.json").read_text())["format_version"] == 4
    start, adapted = load_network(job.start), load_network(bundle)

    image, mask = bar_on_drape(2)
    before, after = heads(start, image), heads(adapted, image)
    assert overlap(after.masks[0, 0].numpy(), mask[::4, ::4]) > 0.7
    assert bundle.description.instrument_types[after.types[0, :, 1, 1].argmax()] == "bar"
    assert_same(after.masks[:, 1], before.masks[:, 1])
    assert_same(after.smoke, before.smoke)

    tissue = phantom.render(0).image
    before, after = heads(start, tissue), heads(adapted, tissue)
    assert_same(after._replace(types=after.types[:, :-1]), before)
    with pytest.raises(UserError, match="adapted already"):
        plan_adaptation(rig, bundle, "again")


def test_the_expert_goes_part_of_the_way_back_but_keeps_its_types(job, rig):
    plan = plan_adaptation(rig, job.start, "back")
    network = tuning.Tuner(job.start, plan.description, job.recipe).network
    with torch.no_grad():
        network.expert.fine_head.bias += 1
        network.expert.type_head.bias.fill_(1)
    tuning.pull_back(network)
    assert_same(network.expert.fine_head.bias, network.base.fine_head.bias + 0.75)
    assert (network.expert.type_head.bias == 1).all()


def test_training_ends_by_the_clock(job, rig, monkeypatch):
    plan = plan_adaptation(rig, job.start, "slow")
    tuner = tuning.Tuner(job.start, plan.description, job.recipe)
    monkeypatch.setattr(tuning, "monotonic", count().__next__)
    tuner.learn(plan.learnt, share=1000, seconds=4, tell=lambda _: None)
    assert tuner.samples_seen == 3 * job.recipe.batch_size


def test_frames_of_another_split_are_scored_and_never_learnt(job, rig):
    rig[0] = replace(rig[0], row=rig[0].row.model_copy(update={"split": "val"}))
    plan = plan_adaptation(rig, job.start, "split")
    assert (plan.held_out, plan.learnt, plan.learns_held_out) == (rig[:1], rig[1:], False)
    with pytest.raises(UserError, match="at least 3"):
        plan_adaptation(rig[1:3], job.start, "few")


@pytest.mark.usefixtures("no_export")
def test_a_held_out_frame_is_not_learnt_from_the_recording(job, rig, tmp_path, monkeypatch):
    offered = []
    monkeypatch.setattr(run, "carry_labels", lambda name, image, **_: offered.append(image))
    recorded = [cv2.resize(record.image(), None, fx=2, fy=2) for record in rig]
    outcome = run.adapt(job, rig, run.Unlabelled(recorded, None), tmp_path / "out", lambda *_: None)
    assert [frame.record for frame in outcome.comparison.frames] == [rig[1], rig[3]]
    assert set(map(id, offered)) == set(map(id, recorded[::2]))


def test_a_frame_that_shows_nothing_does_not_vouch_for_the_view(job, rig, monkeypatch):
    vouching = []
    monkeypatch.setattr(tuning, "fit_view_offset", lambda _, pictures: vouching.extend(pictures))
    covered = replace(rig[0], made={rig[0].row.instruments: partial(np.zeros, (128, 192), "uint8")})
    description = plan_adaptation(rig, job.start, "covered").description
    tuning.Tuner(job.start, description, job.recipe).set_rig([covered, rig[1]], [])
    assert len(vouching) == 1


def test_one_obstructed_frame_among_many_does_not_shift_the_view():
    views = iter(torch.tensor([[[0.0, 9, 0, 0]], *19 * [[[3.0, 0, 0, 0]]]]))
    pictures = 20 * [np.zeros((8, 8, 3), np.uint8)]
    assert not fit_view_offset(lambda _: SimpleNamespace(view=next(views)), pictures).any()


def test_the_verdict_names_what_changed_and_what_was_not_measured(tmp_path):
    metrics = [Metric("Instrument Dice", 0.8, 0.9), Metric("Tips found", 1, 0.5)]
    outcome = Outcome(tmp_path, "surg", "bench", Comparison([], metrics), 5, 0, True)
    assert outcome.verdict.endswith("than surg in Instrument Dice, but worse in Tips found.")
    assert "Tips" not in outcome.method
    masks_alone = replace(outcome, comparison=Comparison([], metrics[:1]))
    assert "Tips were not measured" in masks_alone.method


def test_frames_without_gauze_do_not_teach_that_head_and_its_false_alarms_are_told(job, rig):
    rig = [replace(each, row=each.row.model_copy(update={"gauze": "none"})) for each in rig]
    taught = plan_adaptation(rig, job.start, "bare").description.architecture.expert.heads
    assert taught == ("instruments",)
    assert compare(rig[:1], job.perceiver, job.perceiver, taught).keeps_false_gauze


@pytest.mark.parametrize(("view", "changes"), [((3, 0, 0, 1), False), ((0, 5, 1, 1), True)])
def test_the_view_is_corrected_only_if_labelled_frames_read_as_unusable(small, view, changes):
    logits, picture = torch.tensor([view], dtype=torch.float), np.zeros((64, 96, 3), np.uint8)
    answer = heads(load_network(small), picture)._replace(view=logits)
    offset = fit_view_offset(lambda _: answer, [picture])
    assert bool(offset.any()) is changes
    assert (logits + offset).argmax() in (0, 3)
    assert offset[0] == offset[3] == 0


@pytest.mark.parametrize(
    ("dice", "types", "is_better"),
    [(0.9, 0.5, True), (0.802, 0.5, False), (0.8, 1, True), (0.7, 1, False)],
)
def test_a_gain_in_types_does_not_excuse_worse_masks(dice, types, is_better):
    metrics = [Metric("Instrument Dice", 0.8, dice), Metric("Right types", 0.5, types)]
    assert Comparison([], metrics).is_better is is_better


def test_labels_are_carried_only_where_sam_agrees_with_the_model(bag_script, phantom):
    truth, perceiver = phantom.render(0), bag_script.perceiver()
    objects = [truth.instrument_mask == 1, truth.instrument_mask == 2, truth.gauze_mask > 0]

    class Sam:
        def __init__(self, masks):
            self.outlines = lambda *_, **__: [(mask, 0.9) for mask in masks]

    record = carry_labels("a", truth.image, perceiver, perceiver, Sam(objects))
    mask = record.instrument_mask((640, 360))
    assert np.array_equal((mask > 0) & (mask != IGNORE), truth.instrument_mask > 0)
    assert carry_labels("a", truth.image, perceiver, perceiver, Sam(objects[1:])) is None
