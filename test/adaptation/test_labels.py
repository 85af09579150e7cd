from pathlib import PurePath

import numpy as np
import pytest
from support.common import BAG, assert_refused, cli
from support.scripted import Answer, ScriptedBackend

from surg_perception.adaptation.editor import Edit
from surg_perception.adaptation.footage import Footage
from surg_perception.adaptation.labels import LabelFolder
from surg_perception.camera.encodings import decode_file
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.naming import frame_row
from surg_perception.datasets.picking import case_name
from surg_perception.errors import UserError
from surg_perception.files import write_picture


def do(session, action, index=0, **details):
    session.edit(Edit(action=action, frame=session.folder.frames[index].name, **details))
    return session.folder.frames[index]


def test_each_edit_is_at_once_in_a_dataset_that_holds_only_labelled_frames(session):
    do(session, "tool", x=100, y=100, type="Vessel Loop")
    do(session, "add", label=0, x=150, y=100)
    do(session, "cut", label=0, x=100, y=125)
    do(session, "tip", label=0, x=188, y=100)
    do(session, "gauze", x=400, y=200)
    do(session, "empty", index=2)
    first, empty = read_dataset(session.folder.path)
    tools, gauze = first.instrument_mask((640, 360)), first.gauze_mask((640, 360))
    assert [tools[100, 100], tools[100, 180], tools[125, 100], tools[200, 400]] == [1, 1, 0, 0]
    assert gauze[200, 400] == 1
    assert [box.type for box in first.boxes] == ["vessel_loop"]
    assert first.tips[0].tip == pytest.approx((188, 100))
    assert not empty.instrument_mask((640, 360)).any()
    assert LabelFolder(session.folder.path, "patient").frames == session.folder.frames


def test_undo_and_redo_cross_frames_and_are_saved(session):
    labelled = do(session, "tool", x=100, y=100)
    do(session, "tool", index=1, x=100, y=100)
    assert not do(session, "delete", label=0).labels
    assert do(session, "undo") == labelled
    do(session, "undo")
    assert len(read_dataset(session.folder.path)) == 1
    do(session, "redo")
    assert len(read_dataset(session.folder.path)) == 2


def test_an_outline_takes_pixels_only_from_one_that_is_clicked(session):
    do(session, "tool", x=100, y=100)
    first, second = (label.outline.mask() for label in do(session, "tool", x=160, y=100).labels)
    assert (first[100, 130], second[100, 130]) == (True, False)
    labels = do(session, "add", label=1, x=130, y=100).labels
    assert [label.outline.mask()[100, 130] for label in labels] == [False, True]


@pytest.mark.parametrize("name", ["=1+1", "Gauze", "tip", "background", "x" * 41, "a\0b"])
def test_a_type_that_would_mean_something_else_is_refused(session, name):
    with pytest.raises(UserError, match="type"):
        do(session, "tool", x=100, y=100, type=name)
    assert not session.folder.frames[0].labels


def test_labels_that_were_edited_elsewhere_are_not_overwritten(session):
    before = do(session, "tool", x=100, y=100)
    file = session.folder.path / "annotations/instances_default.json"
    file.write_text(edited := file.read_text().replace("SAM", "CVAT"))
    with pytest.raises(UserError, match="--labels"):
        do(session, "delete", label=0)
    with pytest.raises(UserError, match="--labels"):
        LabelFolder(session.folder.path, "patient")
    assert (file.read_text(), session.folder.frames[0]) == (edited, before)


def test_another_folder_of_that_name_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="already holds"):
        LabelFolder(tmp_path, "bench")


def test_pictures_from_outside_a_body_are_offered_only_on_a_bench(tmp_path, phantom):
    backend = ScriptedBackend(Answer.of(phantom.render(0), view="out_of_body"))
    with pytest.raises(UserError, match="--workspace bench"):
        Footage([BAG], backend.perceiver(), {}).to_label(3, ())
    assert len(Footage([BAG], backend.perceiver(workspace="bench"), {}).to_label(3, ())) == 3
    LabelFolder(tmp_path, "bench").save()
    with pytest.raises(UserError, match="--workspace bench"):
        LabelFolder(tmp_path, "patient")


def test_a_bench_that_the_model_calls_obstructed_can_be_labelled_inside_its_crop(phantom):
    backend = ScriptedBackend(Answer.of(phantom.render(0), view="obstructed"))
    footage = Footage([BAG], backend.perceiver(workspace="bench", crop=(40, 0, 600, 300)), {})
    [frame] = footage.to_label(1, ())
    assert np.shape(decode_file(frame.jpeg)) == (300, 560, 3)


def test_each_recording_gets_its_share_of_the_frames(tmp_path, phantom):
    rng = np.random.default_rng(0)
    for number in range(4):  # one recording varies far more than the other
        for name, spread in (("calm", 10), ("busy", 255)):
            blocks = rng.integers(0, spread, (9, 16, 3), np.uint8)
            write_picture(tmp_path / f"{name}/{number}.png", blocks.repeat(40, 0).repeat(40, 1))
    perceiver = ScriptedBackend(Answer.of(phantom.render(0))).perceiver(workspace="bench")
    picked = Footage([tmp_path / "calm", tmp_path / "busy"], perceiver, {}).to_label(4, ())
    assert [frame.case for frame in picked] == ["busy", "busy", "calm", "calm"]


def test_a_recording_that_is_named_like_a_split_is_trained_on(tmp_path):
    case = case_name(PurePath("test"), ())
    assert frame_row(tmp_path, tmp_path / f"images/default/{case}/{case}_01.jpg").split == "train"


def test_the_command_refuses_a_full_folder(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert_refused(cli("adapt", BAG, "--out", tmp_path), "already holds")
