from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support.scripted import MODEL, TYPES

from surg_perception.datasets.layouts import read_dataset
from surg_perception.model.outputs import VIEW_CLASSES
from surg_perception.training.augmentation.consoles import on_console
from surg_perception.training.augmentation.pasting import paste_instrument
from surg_perception.training.augmentation.sutures import add_sutures
from surg_perception.training.example import INSTRUMENTS, Example
from surg_perception.training.labelling import label_record, presume_clear
from surg_perception.training.mask_tips import distance_to_edge, read_outline
from surg_perception.training.recipe import Augmentation, Recipe
from surg_perception.training.samples import Samples


@pytest.fixture(scope="module")
def frame(dataset):
    return label_record(read_dataset(dataset)[0], TYPES, Recipe())


def white():
    return Example.empty(np.full((256, 352, 3), 250, np.uint8))


@pytest.mark.parametrize("far", [False, True])
def test_a_pasted_instrument_comes_in_from_the_edge_and_ends_at_its_tip(frame, far):
    edge_distance = distance_to_edge(np.ones((256, 352), np.uint8))
    cutout = next(cutout for cutout in frame.cutouts if TYPES[cutout.type] == "hook")
    for seed in range(8):
        example = white()
        paste_instrument(example, cutout, far, np.random.default_rng(seed))
        own = example.planes[..., INSTRUMENTS] == 1
        assert read_outline(own, edge_distance).entries
        assert np.linalg.norm(np.argwhere(own)[:, ::-1] - example.tips[1], axis=1).min() < 5
        assert (example.image[own] != 250).mean() > 0.9


def test_a_rare_type_is_pasted_as_often_as_a_common_one(frame):
    kinds = [3] + [0] * 20 + [None] * 20
    frames = [replace(frame, cutouts=[replace(frame.cutouts[0], type=kind)]) for kind in kinds]
    recipe = Recipe(augmentation=Augmentation(pasted_types=0.5))
    samples, rng = Samples(frames, recipe, MODEL), np.random.default_rng(0)
    drawn = Counter(samples.cutout(rng).type for _ in range(1000))
    assert drawn == pytest.approx({3: 250, 0: 250, None: 500}, abs=50)


def test_a_bench_is_out_of_body_and_clear_and_has_instruments(frame):
    photos = [np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)]
    samples = Samples([frame], Recipe(augmentation=Augmentation(benches=1)), MODEL, photos)
    drawn = [samples[index] for index in range(25)]
    assert {tuple(np.compress(s.views, VIEW_CLASSES)) for s in drawn} == {("out_of_body",)}
    assert {sample.smoke for sample in drawn} == {0}
    assert sum((sample.tips > 0).any() for sample in drawn) > 12
    assert np.array_equal(samples[3].image, drawn[3].image)


def test_sutures_and_menus_are_background():
    example = white()
    add_sutures(example, np.random.default_rng(0))
    assert (example.image != 250).any()
    assert not on_console(example, np.random.default_rng(0)).planes[..., :2].any()


def test_the_recipe_says_which_frames_are_from_a_bench(dataset):
    record = read_dataset(dataset)[0]
    unsaid = replace(record, row=record.row.model_copy(update={"view": None}))
    bench = Recipe(bench_sources=("room0",))
    cases = [(record, bench), (unsaid, bench), (unsaid, Recipe())]
    views = [label_record(frame, TYPES, recipe).labels.view for frame, recipe in cases]
    assert views == ["ok", "out_of_body", "usable"]


def test_the_least_hazy_frames_of_an_unlabelled_case_count_as_clear(dataset):
    records = [
        replace(r, row=r.row.model_copy(update={"smoke": None})) for r in read_dataset(dataset)
    ]
    frames = [label_record(record, TYPES, Recipe()) for record in records[:4]] * 2
    assert [f.labels.smoke for f in presume_clear(frames, 0.5)] == [False, False, None, None] * 2
