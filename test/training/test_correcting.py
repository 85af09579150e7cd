import numpy as np
import pytest

from surg_perception.cli import models
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.manifest import IGNORE
from surg_perception.errors import UserError
from surg_perception.training.teaching.correcting import Correction, corrected


def box(label, x0, x1):
    return Correction(image="a", label=label, outline=f"{x0} 0 {x1} 0 {x1} 9 {x0} 9")


def test_a_redrawn_instrument_keeps_its_identity_and_a_missed_one_gets_its_own():
    mask = np.zeros((10, 60), np.uint8)
    mask[:, :10], mask[:, 20:30], mask[:, 40:] = 1, 2, IGNORE
    rows = box("background", 15, 59), box("instrument", 22, 34), box("instrument", 50, 54)
    expected = [1] * 10 + [0] * 12 + [2] * 13 + [0] * 15 + [3] * 5 + [0] * 5
    assert corrected(mask, rows, is_binary=False)[5].tolist() == expected
    assert corrected(mask, rows, is_binary=True)[5, 52] == 1


def correct(dataset, folder, row):
    (folder / "fixes.csv").write_text(f"image,label,outline\n{row}\n")
    models.correct(dataset, folder / "fixes.csv", folder / "out")
    return read_dataset(folder / "out")


def test_only_the_named_frame_changes(dataset, tmp_path):
    after = correct(dataset, tmp_path, "0_1.png,unknown,0 0 640 0 640 360 0 360")
    for old, new in zip(read_dataset(dataset), after, strict=True):
        expected = IGNORE if old.row.image == "image/0_1.png" else old.instrument_mask((640, 360))
        assert (new.instrument_mask((640, 360)) == expected).all()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("missing.png,unknown,0 0 9 0 9 9", "the end of 0 frames"),
        ("0_1.png,tool,0 0 9 0 9 9", "label"),
        ("0_1.png,unknown,0 0 9 0 9", "three or more corners"),
    ],
)
def test_a_wrong_row_is_refused_before_anything_is_written(dataset, tmp_path, row, cause):
    with pytest.raises(UserError, match=cause):
        correct(dataset, tmp_path, row)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("outline", ["0.1 0.1 0.9 0.1 0.5 0.8", "700 0 800 0 800 90"])
def test_an_outline_on_another_scale_is_refused(dataset, tmp_path, outline):
    with pytest.raises(UserError, match="pixels of its 640x360 frame"):
        correct(dataset, tmp_path, f"0_1.png,instrument,{outline}")
