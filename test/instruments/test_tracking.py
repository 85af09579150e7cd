"""Tracks and tips, on drawn instruments."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.instrument import Instrument, Outline
from surg_perception.instruments.tracking import SLOTS, InstrumentTracker, slot_of

FIELD = FieldOfView.whole((704, 512))  # twice the network's picture, and eight times its grid
TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 255, (256, 352, 3), np.uint8), (0, 0), 1.5
)
LEFT, RIGHT = (0, 400), (703, 420)


def tool(tip, rear=LEFT, kind="grasper"):
    ends = (np.divide(end, 8).astype(int).tolist() for end in (rear, tip))
    cells = np.flatnonzero(cv2.line(np.zeros((64, 88), np.uint8), *ends, 1, 5))
    box = *np.minimum(tip, rear), *np.maximum(tip, rear) + 1
    outline = Outline(rear, tuple(tip), 40)
    return Instrument(1, kind, 1.0, box, tuple(tip), (1, 0), outline, 0.6, cells=cells)


class Stream:
    def __init__(self, rate=25):
        self.tracker, self.rate, self.time = InstrumentTracker(), rate, 0.0

    def show(self, *tools, frames=1, shift=0):
        """The last frame's instruments. `shift` moves the whole picture to the right."""
        for _ in range(frames):
            self.time += 1 / self.rate
            picture = np.roll(TEXTURE, shift // 2, axis=1)
            found, self.predicted = self.tracker.follow(list(tools), self.time, picture, FIELD)
        return found


def follow(path, rate):
    stream = Stream(rate)
    return [stream.show(tool(tip))[0] for tip in path]


@pytest.mark.parametrize("rate", [25, 30, 60])
@pytest.mark.parametrize("noise", [0.2, 0.7])
def test_the_jitter_of_a_still_tip_is_halved(rate, noise):
    path = np.random.default_rng(0).normal(300, noise, (1000, 2))
    assert np.std([found.tip for found in follow(path, rate)]) < 0.5 * noise


@pytest.mark.parametrize("rate", [25, 30, 60])
@pytest.mark.parametrize("speed", [40, 300])
def test_a_moving_tip_lags_by_under_a_frame_and_has_a_velocity(rate, speed):
    path = [(100 + speed * n / rate, 200) for n in range(rate)]
    last = follow(path, rate)[-1]
    assert 0 <= path[-1][0] - last.tip[0] < speed / rate
    assert last.velocity == pytest.approx((speed, 0), rel=0.01)


def test_a_new_track_is_valid_only_once_confirmed_but_a_streams_first_frame_is_a_still():
    stream = Stream()
    assert stream.show(tool((300, 200)))[0].tip
    newcomer = [stream.show(tool((300, 200)), tool((500, 250), RIGHT))[1] for _ in range(3)]
    assert [each.tip for each in newcomer] == [None, None, (500, 250)]
    assert [each.why_no_tip for each in newcomer] == ["the tip is not yet confirmed"] * 2 + [""]


@pytest.mark.parametrize("bad_tip", [(150, 300), None])
def test_a_tip_that_leaps_or_is_missed_is_carried_with_the_picture_for_a_moment(bad_tip):
    stream = Stream()
    stream.show(tool((300, 200)), frames=5)
    for shift in (10, 20):
        (carried,) = stream.show(replace(tool((300 + shift, 200)), tip=bad_tip), shift=shift)
        assert carried.tip == pytest.approx((300 + shift, 200), abs=4)
        assert carried.tip_score < 0.6
    assert stream.show(tool((330, 200)), shift=30)[0].tip == pytest.approx((330, 200), abs=4)


@pytest.mark.parametrize(("x", "y"), [(300, 250), (70, 70)], ids=["middle", "corner"])
def test_a_small_thing_that_never_reached_the_edge_has_no_valid_tip(x, y):
    (clip,) = Stream().show(tool((x + 50, y), (x, y)), frames=10)
    assert (clip.tip, clip.why_no_tip) == (None, "no shaft leads to it")


def test_a_tip_that_stays_missing_is_not_valid_and_says_why():
    stream, hidden = Stream(), replace(tool((300, 200)), tip=None, why_no_tip="not in view")
    stream.show(tool((300, 200)))
    (found,) = stream.show(hidden, frames=6)
    assert (found.tip, found.velocity, found.why_no_tip) == (None, None, "not in view")


def test_a_tip_that_settles_elsewhere_is_taken_only_after_a_frame_that_is_not_valid():
    stream = Stream()
    stream.show(tool((300, 200)), frames=5)
    found = [stream.show(tool((380, 160)))[0] for _ in range(4)]
    assert [each.tip and round(each.tip[0]) for each in found] == [300, 300, None, 380]
    assert found[2].why_no_tip == "the tip has leapt"


def test_a_fast_tip_that_the_picture_bears_out_stays_valid():
    stream = Stream()
    tips = [stream.show(tool((200 + shift, 200)), shift=shift)[0].tip for shift in (0, 32, 64, 96)]
    assert [tip[0] for tip in tips] == pytest.approx([200, 232, 264, 296], abs=2)


def test_ids_survive_a_crossing_whatever_the_order():
    stream, ids = Stream(), set()
    for n in range(60):
        tools = [tool((200 + 5 * n, 250)), tool((500 - 5 * n, 250), RIGHT)]
        ids |= {(t.outline.rear, t.track_id) for t in stream.show(*tools[:: 1 if n % 2 else -1])}
    assert len(ids) == 2


@pytest.mark.parametrize(("missed", "same"), [(1, True), (25, True), (28, False)])
def test_a_gap_of_a_second_is_predicted_and_keeps_the_id(missed, same):
    stream = Stream()
    for n in range(10):
        stream.show(tool((300 + n, 200)))
    stream.show()
    (predicted,) = stream.predicted
    assert (predicted.track_id, predicted.label, predicted.pose) == (1, 0, None)
    assert 308 < predicted.tip[0] < 311
    if missed > 1:
        stream.show(frames=missed - 1)
    assert (stream.show(tool((340, 220)))[0].track_id == 1) == same


@pytest.mark.parametrize(
    ("last", "newcomer"),
    [
        ((300, 200), tool((300, 200), (500, 511))),
        ((40, 380), tool((60, 290), (0, 310), "hook")),
        ((40, 380), tool((60, 290), (0, 310))),
        ((40, 380), tool((40, 380), kind="hook")),
        ((300, 200), tool((200, 300), kind="hook")),
    ],
    ids=["another port", "90 px away", "the same type", "the same place", "another type"],
)
def test_a_tool_that_enters_after_another_has_gone_does_not_inherit_its_id(last, newcomer):
    stream = Stream()
    stream.show(tool(last), frames=10)
    stream.show(frames=15)
    assert stream.show(newcomer)[0].track_id == 2


@pytest.mark.parametrize(
    ("pause", "after", "same"),
    [
        (4, tool((302, 201)), True),
        (4, tool((300, 350)), False),
        (4, tool((300, 200), kind="hook"), False),
        (60, tool((300, 200)), False),
        (-5, tool((300, 200)), False),
    ],
)
def test_only_an_unmoved_tool_keeps_its_id_through_a_cameras_pause(pause, after, same):
    stream = Stream()
    stream.show(tool((300, 200)), frames=5)
    stream.time += pause
    assert (stream.show(after)[0].track_id == 1) == same


def test_one_frame_does_not_change_a_type():
    stream, kinds = Stream(), ["hook"] * 5 + ["other"] + ["hook"]
    assert {stream.show(tool((300, 200), kind=kind))[0].type for kind in kinds} == {"hook"}


def test_tracks_that_exist_together_never_share_a_slot_and_no_id_is_used_twice():
    stream, tools, ids = Stream(), [tool((100, 200)), tool((600, 200), RIGHT)], []
    for index in range(100):
        found = stream.show(*tools[: 1 + index % 2])
        assert len({slot_of(each.track_id) for each in found}) == len(found)
        ids += [each.track_id for each in found[1:]]
    assert len(set(ids)) == 50
    assert {slot_of(track_id) for track_id in ids} == set(range(2, SLOTS + 1))
