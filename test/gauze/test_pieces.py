import numpy as np
import pytest

from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.gauze.pieces import find_gauze
from surg_perception.model.bundle import Thresholds


def test_specks_and_doubtful_patches_leave_the_mask_and_the_list():
    logits = np.full((100, 100), -6, np.float32)
    logits[10:40, 20:60] = 6
    logits[80:82, 80:82] = 6
    logits[60:90, 10:40] = 0.2
    mask, (piece,) = find_gauze(logits, FieldOfView((0, 0, 400, 200), (400, 200)), Thresholds())
    assert piece.box == (80, 20, 240, 80)
    assert piece.centroid == pytest.approx((159.5, 49.5), abs=0.1)
    assert set(np.unique(mask)) == {0, 255}
    assert piece.area == np.count_nonzero(mask)
