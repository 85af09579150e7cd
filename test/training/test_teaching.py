from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from support.common import overlap
from timm.models.vision_transformer import VisionTransformer

from surg_perception import Perceiver
from surg_perception.baselines.eager import EagerBackend
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.manifest import IGNORE, BoxRow, TipRow
from surg_perception.errors import UserError
from surg_perception.model.bundle import load_bundle
from surg_perception.model.loading import LoadedModel
from surg_perception.model.weights import load_network
from surg_perception.training.example import INSTRUMENTS
from surg_perception.training.labelling import label_record
from surg_perception.training.mask_tips import distance_to_edge
from surg_perception.training.recipe import ProbeRecipe, Recipe
from surg_perception.training.teaching import run
from surg_perception.training.teaching.boxes import boxed_tools, tip_in_box
from surg_perception.training.teaching.cache import cached
from surg_perception.training.teaching.clicks import ClickRow, read_clicks
from surg_perception.training.teaching.completing import agreed_mask, agreed_smoke, without_spills
from surg_perception.training.teaching.outlining import outline_dataset
from surg_perception.training.teaching.screening import with_screening
from surg_perception.training.teaching.writing import Additions, write_dataset


def test_a_written_mask_of_background_and_ignore_does_not_become_an_object(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.zeros((40, 60, 3), np.uint8))
    (tmp_path / "frames.csv").write_text("image,source,case,split\na.png,s,c,train\n")
    doubtful = np.zeros((40, 60), np.uint8)
    doubtful[:20] = IGNORE
    additions = Additions({"gauze": doubtful})
    write_dataset([(read_dataset(tmp_path)[0], additions)], tmp_path / "out")
    assert np.array_equal(read_dataset(tmp_path / "out")[0].gauze_mask((60, 40)), doubtful)


class Oracle:
    """In SAM's place: it outlines the labelled instrument that a prompt points at."""

    def __init__(self, labels):
        self.labels = labels

    def outlines(self, image, box=None, inside=(), outside=()):
        if box is None:
            chosen = self.labels[int(inside[0][1]), int(inside[0][0])]
        else:
            x0, y0, x1, y1 = np.maximum(box, 0).astype(int)
            chosen = np.bincount(self.labels[y0:y1, x0:x1].ravel(), minlength=2)[1:].argmax() + 1
        return [(self.labels == chosen, 0.9)]


def head(x0, x1, kind="hook"):
    return BoxRow(image="a", type=kind, x0=x0, y0=120, x1=x1, y1=180)


@pytest.fixture
def rods():
    """One from the left edge to x = 200, and one from there to the right edge."""
    labels = np.zeros((300, 400), np.uint8)
    labels[140:160, :200], labels[140:160, 200:] = 1, 2
    return labels


def test_boxes_part_two_instruments_that_the_network_merged(rods):
    image, boxes = np.full((300, 400, 3), 99, np.uint8), [head(130, 205), head(195, 270, "grasper")]
    tools = boxed_tools(image, boxes, rods > 0, Oracle(rods))
    assert [tool.type for tool in tools] == ["hook", "grasper"]
    for label, tool in enumerate(tools, 1):
        assert overlap(tool.pixels, rods == label) > 0.98
        assert tool.tip == pytest.approx((200, 150), abs=3)


def test_a_clicked_tip_is_kept_and_what_lies_far_beyond_it_is_cut_off(rods):
    image, boxes = np.full((300, 400, 3), 99, np.uint8), [head(100, 205), head(195, 270, "grasper")]
    clicks = [
        ClickRow(image="a", type="grasper", points="260 150"),
        ClickRow(image="a", type="hook", tip_x=160, tip_y=150, points="110 150"),
    ]
    hook, grasper = boxed_tools(image, boxes, rods > 0, Oracle(rods), clicks)
    assert hook.tip.tolist() == [160, 150]
    assert hook.pixels[150, [10, 160, 190]].tolist() == [True, True, False]
    assert grasper.tip is None


@pytest.mark.parametrize("span", [(170, 290), (60, 140)], ids=["jaws missed", "runs past the head"])
def test_an_outline_that_disagrees_with_its_box_gives_no_tip(rods, span):
    assert tip_in_box(rods == 1, head(*span), distance_to_edge(np.ones_like(rods))) is None


def test_clicks_become_a_dataset_with_masks_tips_and_types(dataset, bundle, tmp_path):
    record = read_dataset(dataset)[0]
    truth = record.instrument_mask(record.image().shape[1::-1])
    x, y = cv2.minMaxLoc(cv2.distanceTransform((truth == 1).view("u1"), cv2.DIST_L2, 3))[3]
    tip = record.tips[0].tip
    clicks = tmp_path / "clicks.csv"
    clicks.write_text(
        f"image,type,tip_x,tip_y,points\n{record.row.image},stapler,{tip[0]},{tip[1]},{x} {y}\n"
    )
    row = record.row.model_copy(update={"instruments": None})
    bare = [replace(record, row=row, boxes=[], tips=[])]
    outline_dataset(bare, read_clicks(clicks, bare), bundle, Oracle(truth), tmp_path / "out")
    (written,) = read_dataset(tmp_path / "out")
    assert np.array_equal(written.instrument_mask(truth.shape[::-1]), truth == 1)
    assert np.array_equal(written.image(), record.image())
    assert (written.row.instruments_by, written.boxes[0].type) == ("model", "stapler")
    assert written.tips[0].tip == pytest.approx(tip)
    assert (tmp_path / "out/added-instruments.png").exists()


@pytest.mark.parametrize(
    ("line", "cause"), [("other.png,,1,2,3 4", "not in the dataset"), ("{},,1,2,3 4 5", "pairs")]
)
def test_bad_clicks_are_named(dataset, tmp_path, line, cause):
    records = read_dataset(dataset)
    path = tmp_path / "clicks.csv"
    path.write_text("image,type,tip_x,tip_y,points\n" + line.format(records[0].row.image))
    with pytest.raises(UserError, match=cause):
        read_clicks(path, records)


def test_screening_fills_unknown_labels_and_leaves_given_ones(dataset, tmp_path):
    given, other = read_dataset(dataset)[:2]
    bare = replace(other, row=other.row.model_copy(update={"smoke": None, "gauze": None}))
    path = tmp_path / "screened.csv"
    path.write_text(f"image,smoke_grade,gauze\n{given.row.image},2,none\n{bare.row.image},1,none\n")
    kept, filled = with_screening([given, bare], path)
    assert kept.row == given.row
    assert (filled.row.smoke, filled.row.smoke_grade, filled.row.gauze) == (True, 1, "none")
    with pytest.raises(UserError, match="not in the dataset"):
        with_screening([given], path)


def test_clicked_tips_replace_those_read_off_a_mask(bundle, tmp_path, rods):
    cv2.imwrite(tmp_path / "a.png", np.full((300, 400, 3), 99, np.uint8))
    cv2.imwrite(tmp_path / "mask.png", (rods == 1).view(np.uint8))
    (tmp_path / "frames.csv").write_text(
        "image,source,case,split,instruments\na.png,s,c,train,mask.png\n"
    )
    clicks = {"a.png": [ClickRow(image="a.png", tip_x=230, tip_y=150)]}
    outline_dataset(read_dataset(tmp_path), clicks, bundle, Oracle(rods), tmp_path / "out")
    (record,) = read_dataset(tmp_path / "out")
    example = label_record(record, ("hook",), Recipe()).example()
    assert [tip.tolist() for tip in example.tips.values()] == [[230, 150]]
    # The mask has missed the wire between its end and the tip, so that is not background.
    assert example.planes[150, [190, 215, 260], INSTRUMENTS].tolist() == [1, IGNORE, 0]


def test_a_label_is_added_only_where_both_votes_agree():
    first, second = np.full((2, 128, 128), -5.0)
    first[:, :64], second[:, :32] = 5, 5
    assert agreed_mask(first, second)[64, [16, 48, 100]].tolist() == [1, IGNORE, 0]
    votes = [(3, 2), (-3, -2), (9, -1), (1, 0.5)]
    assert [agreed_smoke(*pair) for pair in votes] == [True, False, None, None]


def test_tissue_that_an_outline_took_in_becomes_unknown_with_its_tip(dataset, rods):
    record = read_dataset(dataset)[0]
    tips = [TipRow(image="", jaw_a_x=x, jaw_a_y=150, jaw_b_x=x, jaw_b_y=150) for x in (99, 299)]
    tips += [tip.model_copy(update={"from_outline": True}) for tip in tips]
    record = replace(record, tips=tips, made={record.row.instruments: lambda: rods})
    checked = without_spills(record, np.where(rods == 1, 5.0, -5.0))
    assert checked.masks["instruments"][150, [50, 350]].tolist() == [1, IGNORE]
    assert checked.wrong_tips == tips[3:]


def test_features_are_computed_once_for_a_picture(tmp_path):
    calls = []

    def compute(image):
        calls.append(image)
        return {"sum": torch.tensor([image.sum()])}

    sums = [int(cached(tmp_path, np.full(2, value), compute)["sum"]) for value in (1, 2, 1)]
    assert (sums, len(calls)) == ([2, 4, 2], 2)


@timm.models.register_model
def vit_for_tests(pretrained=False, img_size=224, **_):
    return VisionTransformer(img_size, patch_size=14, embed_dim=16, depth=5, num_heads=1)


@pytest.mark.usefixtures("no_export")
def test_a_teacher_is_a_bundle_that_runs_and_leaves_given_labels_alone(dataset, tiny, tmp_path):
    records = read_dataset(dataset)
    records[0] = replace(records[0], row=records[0].row.model_copy(update={"gauze": None}))
    probe = ProbeRecipe(model="vit_for_tests", augmented_views=2, steps=2)
    run.teach(records, tiny, Recipe(probe=probe), tmp_path / "cache", tmp_path / "out")

    teacher = load_bundle(tmp_path / "out/teacher")
    perceiver = Perceiver(loaded=LoadedModel(teacher.description, EagerBackend(teacher, "cpu")))
    assert not perceiver.process(records[0].image()).error
    picture = torch.full((1, 3, 64, 96), 99.0)
    ours, base = (load_network(bundle)(picture) for bundle in (teacher, tiny))
    assert torch.equal(ours.tips, base.tips)
    assert not torch.equal(ours.masks, base.masks)

    labels = read_dataset(tmp_path / "out/labels")
    assert {record.row.split for record in labels} == {"train"}
    assert [record.row.gauze_by for record in labels] == ["model"] + ["unknown"] * 7
    assert [r.row.smoke for r in labels] == [r.row.smoke for r in records[:8]]
    with pytest.raises(UserError, match="already holds"):
        run.teach(records, tiny, Recipe(probe=probe), tmp_path / "cache", tmp_path / "out")
