import cv2
import numpy as np
import pytest

from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.grouping import MAX_INSTRUMENTS
from surg_perception.instruments.instances import find_instruments
from surg_perception.instruments.tracking import SLOTS
from surg_perception.model.bundle import Architecture, Description
from surg_perception.model.outputs import Outputs

MODEL = Description(
    name="drawn", architecture=Architecture(), instrument_types=("grasper", "hook", "clipper")
)
FIELD = FieldOfView((100, 0, 804, 512), (900, 512))  # 8 pixels a cell


def drawn(*tools):
    """Outputs for tools given as entry, tip, the tip's strength and the type's logits."""
    masks, tips = np.full((2, 128, 176), -8, np.float32), np.full((1, 64, 88), -9, np.float32)
    embedding, types = np.zeros((6, 64, 88), np.float32), np.zeros((3, 64, 88), np.float32)
    rows, columns = np.indices((64, 88))
    for index, (entry, tip, strength, logits) in enumerate(tools):
        own = cv2.line(np.zeros((64, 88), np.uint8), entry, tuple(map(round, tip)), 1, 5) > 0
        masks[0][own.repeat(2, 0).repeat(2, 1)] = 8
        embedding[:, own] = 3 * np.eye(6)[index, :, None]
        types[:, own] = np.array(logits)[:, None]
        heat = strength * np.exp(-((columns - tip[0]) ** 2 + (rows - tip[1]) ** 2) / 3.4) + 1e-6
        tips[0] = np.maximum(tips[0], np.log(heat / (1 - heat)))
    return Outputs(masks, tips, embedding, types, np.zeros(2), np.zeros(4))


def test_crossing_instruments_come_out_as_two_with_subpixel_tips():
    outputs = drawn(((0, 10), (60.3, 40.4), 0.9, (5, 0, 0)), ((87, 10), (25, 45), 0.9, (0, 5, 0)))
    mask, found = find_instruments(outputs, FIELD, MODEL)
    by_type = {tool.type: tool for tool in found}
    assert len(found) == 2
    assert by_type["grasper"].tip == pytest.approx((100 + 60.8 * 8 - 0.5, 40.9 * 8 - 0.5), abs=0.5)
    assert by_type["hook"].direction == pytest.approx(np.array([-62, 35]) / 71.2, abs=0.03)
    for tool in found:
        x, y, width, height = cv2.boundingRect((mask == tool.label).view(np.uint8))
        assert tool.box == (x, y, x + width, y + height)


@pytest.mark.parametrize(
    ("tip", "strength"), [((50, 30), 0.01), ((87, 30), 0.9)], ids=["hidden", "at the edge"]
)
def test_a_doubtful_tip_is_not_valid(tip, strength):
    _, (tool,) = find_instruments(drawn(((0, 10), tip, strength, (5, 0, 0))), FIELD, MODEL)
    assert (tool.tip, tool.direction) == (None, None)


def test_an_undecided_type_is_other():
    _, (tool,) = find_instruments(drawn(((0, 10), (50, 30), 0.9, (0, 0, 0))), FIELD, MODEL)
    assert tool.type == "other"


def test_nothing_gives_an_empty_mask_at_the_frames_size():
    mask, found = find_instruments(drawn(), FIELD, MODEL)
    assert (mask.shape, mask.any(), found) == ((512, 900), False, [])


@pytest.mark.parametrize(
    ("entry", "tip", "strength"),
    [((87, 30), (55, 30), 0.9), ((60, 63), (60, 45), 0.01)],
    ids=["in line, each with a tip", "out of line"],
)
def test_separate_instruments_with_one_embedding_get_two_labels(entry, tip, strength):
    outputs = drawn(((0, 30), (35, 30), 0.9, (5, 0, 0)), (entry, tip, strength, (0, 5, 0)))
    outputs.embedding[:] = 0
    assert [tool.type for tool in find_instruments(outputs, FIELD, MODEL)[1]] == ["grasper", "hook"]


def test_an_instrument_whose_middle_is_hidden_stays_one():
    outputs = drawn(((0, 10), (70, 45), 0.9, (5, 0, 0)))
    outputs.instrument_logits[:, 60:95] = -8
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert tool.tip_score == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("second", "expected"), [((50, 36), (50, 30)), ((35, 26), (50, 24))], ids=["jaw", "wrist"]
)
def test_a_second_peak_moves_the_tip_midway_only_if_it_is_a_jaw(second, expected):
    outputs = drawn(((0, 30), (50, 24), 0.9, (5, 0, 0)), ((0, 30), second, 0.6, (5, 0, 0)))
    outputs.embedding[:] = 0
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert tool.tip == pytest.approx(FIELD.point_to_frame(expected, (88, 64)), abs=2)


@pytest.mark.parametrize(
    ("kind", "expected"), [((5, 0, 0), (55, 31)), ((0, 5, 0), (56, 22))], ids=["grasper", "hook"]
)
def test_a_peak_on_one_of_two_open_jaws_moves_between_them(kind, expected):
    shaft, jaw, other = ((0, 30), (40, 30)), ((40, 30), (56, 22)), ((40, 30), (54, 40))
    outputs = drawn((*shaft, 0, kind), (*jaw, 0.9, kind), (*other, 0, kind))
    outputs.embedding[:] = 0
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert tool.tip == pytest.approx(FIELD.point_to_frame(expected, (88, 64)), abs=24)


def test_the_inside_of_a_bent_wrist_is_not_taken_for_open_jaws():
    outputs = drawn(((0, 30), (45, 30), 0, (5, 0, 0)), ((45, 30), (47, 48), 0.9, (5, 0, 0)))
    outputs.embedding[:] = 0
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert tool.tip == pytest.approx(FIELD.point_to_frame((47, 48), (88, 64)), abs=2)


def test_a_rod_with_a_peak_at_each_end_has_no_valid_tip():
    outputs = drawn(((30, 30), (50, 30), 0.8, (5, 0, 0)), ((50, 30), (30, 30), 0.7, (5, 0, 0)))
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert (tool.tip, tool.why_no_tip) == (None, "two places look like its tip")


def test_a_stub_at_the_edge_has_no_valid_tip():
    outputs = drawn(((0, 30), (3, 30), 0.9, (5, 0, 0)))
    outputs.instrument_logits[:, 8:] = -8
    (tool,) = find_instruments(outputs, FIELD, MODEL)[1]
    assert (tool.tip, tool.why_no_tip) == (None, "too little of the instrument is in view")


@pytest.mark.parametrize(("length", "count"), [(3, 0), (30, 1)], ids=["a clip", "a shaft"])
def test_a_short_patch_needs_a_higher_score(length, count):
    outputs = drawn(((30, 30), (30 + length, 30), 0.9, (5, 0, 0)))
    outputs.masks[outputs.masks > 0] = 1.4  # a score of 0.8
    assert len(find_instruments(outputs, FIELD, MODEL)[1]) == count


def test_clutter_gives_no_more_instruments_than_the_tracker_has_slots():
    outputs = drawn()
    for x in range(4, 88, 16):
        for y in range(4, 64, 16):
            outputs.masks[0, 2 * y : 2 * y + 10, 2 * x : 2 * x + 10] = 8
            outputs.tips[0, y + 2, x + 2] = 2
    assert len(find_instruments(outputs, FIELD, MODEL)[1]) == MAX_INSTRUMENTS < SLOTS


def test_types_are_read_from_a_coarser_grid():
    outputs = drawn(((0, 10), (30, 20), 0.9, (0, 0, 0)), ((87, 60), (60, 45), 0.9, (0, 0, 0)))
    types = np.zeros((3, 16, 22), np.float32)
    types[1, :8, :11] = types[2, 8:, 11:] = 5
    _, found = find_instruments(outputs._replace(types=types), FIELD, MODEL)
    assert [tool.type for tool in sorted(found, key=lambda tool: tool.tip)] == ["hook", "clipper"]
