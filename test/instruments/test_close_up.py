from dataclasses import replace

import numpy as np
import pytest
from support.scripted import Answer, ScriptedBackend

from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments import close_up
from surg_perception.instruments.close_up import refine_small
from surg_perception.instruments.instrument import Instrument, Outline

FIELD = FieldOfView((40, 0, 680, 480), (720, 480))


def bar(end, top=20, width=20):
    """A level instrument from the field's left edge, and its mask."""
    mask = np.zeros((480, 720), np.uint8)
    mask[top : top + width, 40:end] = 1
    tip = end, top + width / 2
    outline = Outline((40, tip[1]), tip, width)
    return mask, [Instrument(1, "hook", 1, (40, top, end, top + width), tip, (1, 0), outline)]


def test_a_small_instrument_takes_its_tip_and_outline_from_a_close_up_inside_the_field():
    (mask, tools), windows = bar(400), []

    def look(window):
        windows.append(window.box)
        return bar(415)

    (tool,) = refine_small(tools, mask, FIELD, look)
    assert windows == [(201, 0, 521, 240)]
    assert (tool.tip, tool.box) == ((415, 30), (40, 20, 415, 40))
    assert np.array_equal(mask, bar(415)[0])


@pytest.mark.parametrize(
    "closer", [bar(480), bar(400, top=40), (bar(400)[0], [])], ids=["far", "beside", "nothing"]
)
def test_a_close_up_that_shows_something_else_changes_nothing(closer):
    mask, tools = bar(400)
    assert refine_small(tools, mask, FIELD, lambda _: closer) == tools
    assert np.array_equal(mask, bar(400)[0])


def test_a_tip_does_not_move_over_to_a_neighbours():
    (mask, (tool,)), (_, (neighbour,)) = bar(400), bar(420, top=0, width=60)
    tools = [tool, replace(neighbour, label=2)]
    assert refine_small(tools, mask, FIELD, lambda _: bar(415)) == tools


def test_a_large_instrument_gets_no_close_up():
    mask, tools = bar(400, width=60)
    assert refine_small(tools, mask, FIELD, lambda _: pytest.fail("looked again")) == tools


@pytest.mark.parametrize(
    ("view", "parameters", "passes"),
    [
        ("out_of_body", {}, 3),
        ("out_of_body", {"workspace": "bench"}, 3),
        ("out_of_body", {"close_ups": False}, 1),
        ("ok", {"workspace": "bench"}, 1),
    ],
)
def test_close_ups_are_taken_outside_a_body(phantom, monkeypatch, view, parameters, passes):
    monkeypatch.setattr(close_up, "_MAX_WIDTH", 1)
    truth, pictures = phantom.render(0), []
    backend = ScriptedBackend()
    backend.answer_for = lambda picture: pictures.append(picture) or Answer.of(truth, view=view)
    assert len(backend.perceiver(**parameters).process(truth.image).instruments) == 2
    assert len(pictures) == passes
