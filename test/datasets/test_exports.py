"""COCO, YOLO and masks as labelling tools really export them."""

import json

import numpy as np
import PIL.Image
import pytest
from support.common import overlap

from surg_perception.datasets.layouts import read_dataset
from surg_perception.errors import UserError
from surg_perception.files import write_picture

SIZE = (64, 48)
PICTURE = np.random.default_rng(0).integers(40, 255, (48, 64, 3), np.uint8)
SQUARE = np.zeros((48, 64), np.uint8)
SQUARE[12:36, 8:32] = 1
OUTLINE = "0 .125 .25 .5 .25 .5 .75 .125 .75"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            write_picture(folder / name, content)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def coco(picture, used="hook", unused=()):
    shape = {"segmentation": [[8, 12, 32, 12, 32, 36, 8, 36]], "bbox": [8, 12, 24, 24]}
    return {
        "categories": [{"id": n, "name": name} for n, name in enumerate((*unused, used))],
        "images": [{"id": 1, "width": 64, "height": 48, "file_name": picture}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": len(unused)} | shape],
    }


def yolo(*pictures):
    labels = {name.replace("images", "labels")[:-4] + ".txt": OUTLINE for name in pictures}
    return dict.fromkeys(pictures, PICTURE) | labels


def splits(folder):
    records = read_dataset(folder)
    assert all(overlap(record.instrument_mask(SIZE), SQUARE) > 0.9 for record in records)
    return {record.row.case: record.row.split for record in records}


@pytest.mark.parametrize(
    ("labels", "pictures", "subsets"),
    [
        ("annotations/instances_{}.json", "images/{}", ("train2017", "val2017")),
        ("annotations/instances_{}.json", "{}", ("train2017", "val2017")),
        ("annotations/{}.json", "images", ("tools_train", "tools_val_v2")),
        ("{}/_annotations.coco.json", "{}", ("train", "valid")),
        ("Annotations/{}.json", "images", ("toolsTrain", "toolsVal")),
        ("json/{}.json", "images", ("train", "val")),
        ("coco/annotations/instances_{}.json", "coco/{}", ("train2017", "val2017")),
        ("{}/annotations/instances.json", "{}/images", ("train", "val")),
        ("{}/labels.json", "{}/data", ("train", "validation")),
    ],
)
def test_coco_subsets_keep_their_splits(tmp_path, labels, pictures, subsets):
    for subset, name in zip(subsets, ("a_1.jpg", "b_1.jpg"), strict=True):
        write(
            tmp_path,
            {labels.format(subset): coco(name), f"{pictures.format(subset)}/{name}": PICTURE},
        )
    assert splits(tmp_path) == {"a": "train", "b": "val"}


def test_a_subset_that_may_be_held_out_must_be_given_a_split(tmp_path):
    for subset, name in (("train", "a_1.jpg"), ("fold2", "b_1.jpg")):
        write(
            tmp_path,
            {f"annotations/instances_{subset}.json": coco(name), f"images/{name}": PICTURE},
        )
    with pytest.raises(UserError, match="subset fold2"):
        read_dataset(tmp_path)
    assert splits(write(tmp_path, {"dataset.yaml": "splits: {fold2: test}"}))["b"] == "test"


def test_coco_numbers_may_be_text_and_an_accent_may_be_spelt_either_way(tmp_path):
    content = coco("a_1.jpg", used="pince\u0301")
    [shape] = content["annotations"]
    shape |= {key: np.array(shape[key], str).tolist() for key in ("segmentation", "bbox")}
    options = 'instrument_classes: ["pinc\\u00e9"]'
    write(tmp_path, {"result.json": content, "images/a_1.jpg": PICTURE, "dataset.yaml": options})
    assert splits(tmp_path) == {"a": "train"}


def test_other_json_beside_the_instances_is_left_alone(tmp_path):
    captions = coco("a_1.jpg") | {"categories": []}
    files = {"instances_train": coco("a_1.jpg"), "captions_train": captions, "notes": [1]}
    write(tmp_path, {f"annotations/{name}.json": content for name, content in files.items()})
    assert len(read_dataset(write(tmp_path, {"images/a_1.jpg": PICTURE}))) == 1


@pytest.mark.parametrize(
    "labels",
    [
        {"classes.txt": "hook", "notes.json": {}, "labels/0a1b2c3d-op_1.txt": OUTLINE},
        {"result.json": coco("/data/upload/3/0a1b2c3d-op_1.jpg")},
    ],
    ids=["yolo", "coco"],
)
def test_label_studio(tmp_path, labels):
    assert splits(write(tmp_path, labels | {"images/0a1b2c3d-op_1.jpg": PICTURE})) == {
        "op": "train"
    }


@pytest.mark.parametrize("name", ["labels/a_1.txt", "images/a_1.json", "annotations.xml"])
def test_labels_that_cannot_be_read_are_not_passed_over(tmp_path, name):
    with pytest.raises(UserError, match=f"cannot read labels such as .*{name}"):
        read_dataset(write(tmp_path, {"images/a_1.jpg": PICTURE, name: "0"}))


@pytest.mark.parametrize("unused", ["_background_", "my-project", "grasper"])
def test_an_unused_class_does_not_say_that_there_are_no_instruments(tmp_path, unused):
    files = {"result.json": coco("a_1.jpg", "gauze", [unused]), "images/a_1.jpg": PICTURE}
    (record,) = read_dataset(write(tmp_path, files))
    assert record.instrument_mask(SIZE) is None
    assert overlap(record.gauze_mask(SIZE), SQUARE) > 0.9


def test_a_class_that_may_not_be_an_instrument_must_be_declared(tmp_path):
    write(tmp_path, {"result.json": coco("a_1.jpg", "Liver"), "images/a_1.jpg": PICTURE})
    with pytest.raises(UserError, match="liver may not be instruments"):
        read_dataset(tmp_path)
    write(tmp_path, {"dataset.yaml": "instrument_classes: [liver]"})
    assert read_dataset(tmp_path)[0].boxes[0].type == "liver"


@pytest.mark.parametrize(
    ("name", "given", "pictures"),
    [
        ("data.yaml", "train: t.txt\nval: v.txt", ("images/a_1.jpg", "images/b_1.jpg")),
        ("data.yaml", "Train: t.txt\nValidation: v.txt", ("images/a_1.jpg", "images/b_1.jpg")),
        (
            "dataset.yaml",
            "train: images/x\nval: images/y",
            ("images/x/a_1.jpg", "images/y/b_1.jpg"),
        ),
        (
            "tools.yml",
            "train: ../x/images\nval: C:\\sets\\y\\images\ntest: ../test/images",
            ("x/images/a_1.jpg", "y/images/b_1.jpg"),
        ),
    ],
)
def test_yolo_takes_the_split_from_its_description(tmp_path, name, given, pictures):
    lists = {"t.txt": "./images/a_1.jpg", "v.txt": "/home/someone/set/images/b_1.jpg"}
    write(tmp_path, yolo(*pictures, "images/unlisted_1.jpg") | lists)
    assert splits(write(tmp_path, {name: f"{given}\nnames: [hook]"})) == {"a": "train", "b": "val"}


@pytest.mark.parametrize(
    "name",
    [
        "op_mp4-000{n}_jpg.rf.{n}f3a.jpg",
        "0a1b2c3{n}-op_000{n}.jpg",
        "op1 ({n}).jpg",
        "op1-{n}-_jpg.rf.{n}f3a.jpg",
        "op1_frame_8{n}_endo.jpg",
        "op1_000{n}_left.jpg",
    ],
)
def test_hashes_and_endings_in_names_do_not_hide_a_leak(tmp_path, name):
    pictures = (f"{split}/images/{name.format(n=n)}" for n, split in enumerate(("train", "valid")))
    with pytest.raises(UserError, match=r"case op\S* is in both train and val"):
        read_dataset(write(tmp_path, yolo(*pictures) | {"data.yaml": "names: [hook]"}))


@pytest.mark.parametrize("description", ["kpt_shape: [2, 3]", ""])
def test_key_points_are_not_read_as_an_outline(tmp_path, description):
    files = {"labels/a_1.txt": "0 .5 .5 .2 .2 .4 .4 2 .6 .6 2", "images/a_1.jpg": PICTURE}
    with pytest.raises(UserError, match="key points"):
        read_dataset(write(tmp_path, files | {"data.yaml": f"names: [hook]\n{description}"}))


@pytest.mark.parametrize(
    ("labels", "as_shown"),
    [
        ({"data.yaml": "names: [hook]", "labels/a_1.txt": OUTLINE}, True),
        ({"result.json": coco("a_1.jpg")}, True),
        ({"result.json": coco("a_1.jpg")}, False),
        ({"instruments/a_1.png": SQUARE}, False),
    ],
)
def test_labels_fit_a_picture_with_an_exif_orientation(tmp_path, labels, as_shown):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "images").mkdir()
    stored = np.rot90(255 * SQUARE, int(as_shown))
    PIL.Image.fromarray(stored).save(tmp_path / "images/a_1.jpg", exif=exif)
    (record,) = read_dataset(write(tmp_path, labels))
    assert overlap(record.instrument_mask(SIZE), record.image()[..., 0] > 127) > 0.9


def test_255_in_a_manifests_masks_is_the_object_unless_its_source_numbers_them(tmp_path):
    rows = "a.jpg,white,1,train,w.png\nb.jpg,numbered,2,train,w2.png\nc.jpg,numbered,2,train,n.png"
    files = dict.fromkeys(("a.jpg", "b.jpg", "c.jpg"), PICTURE)
    files |= {"w.png": 255 * SQUARE, "w2.png": 255 * SQUARE, "n.png": SQUARE}
    write(tmp_path, files | {"frames.csv": f"image,source,case,split,instruments\n{rows}"})
    assert [record.instrument_mask(SIZE).max() for record in read_dataset(tmp_path)] == [1, 255, 1]


def test_skip_leaves_out_one_frame_of_one_case(tmp_path):
    write(tmp_path, {f"images/{case}/frame_1.jpg": PICTURE for case in "ab"})
    write(tmp_path, {"dataset.yaml": "skip: bad.txt", "bad.txt": "a\\frame_1.jpg"})
    assert [record.row.case for record in read_dataset(tmp_path)] == ["b"]
    with pytest.raises(UserError, match=r"frame_1 may be images/a/frame_1.jpg or images/b/"):
        read_dataset(write(tmp_path, {"bad.txt": "frame_1"}))


def test_a_numbered_picture_that_roboflow_put_in_two_splits_is_refused(tmp_path):
    pictures = "train/images/0001_jpg.rf.1a.jpg", "valid/images/0002_jpg.rf.2b.jpg"
    write(tmp_path, yolo(*pictures) | {"data.yaml": "names: [hook]"})
    assert len(read_dataset(tmp_path)) == 2
    with pytest.raises(UserError, match="picture 0001 is in both train and val"):
        read_dataset(write(tmp_path, yolo("valid/images/0001_jpg.rf.3c.jpg")))


@pytest.mark.parametrize("misplaced", ["labels/valid/b_1.txt", "labels/val/0a1b2c3d-b_1.txt"])
def test_a_picture_whose_labels_are_misplaced_is_not_taken_to_show_nothing(tmp_path, misplaced):
    files = yolo("images/train/a_1.jpg", "images/train/op/b_1.jpg")
    write(tmp_path, files | {"images/val/b_1.jpg": PICTURE, "data.yaml": "names: [hook]"})
    assert len(read_dataset(tmp_path)) == 3
    with pytest.raises(UserError, match=r"move it to .*labels/val/b_1\.txt"):
        read_dataset(write(tmp_path, {misplaced: OUTLINE}))


@pytest.mark.parametrize(
    ("colour", "alpha"), [(0 * SQUARE, SQUARE), (SQUARE | 1, SQUARE), (SQUARE, SQUARE | 1)]
)
def test_a_mask_may_be_painted_on_a_clear_or_an_opaque_background(tmp_path, colour, alpha):
    mask = 255 * np.dstack([colour, colour, colour, alpha])
    write(tmp_path, {"images/a_1.jpg": PICTURE, "instruments/a_1.png": mask})
    assert np.array_equal(read_dataset(tmp_path)[0].instrument_mask(SIZE), SQUARE)


def test_a_manifests_mask_with_a_palette_is_read_by_its_numbers(tmp_path):
    mask = PIL.Image.fromarray(2 * SQUARE)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save(tmp_path / "m.png")
    rows = "image,source,case,split,instruments\na.jpg,lab,1,train,m.png"
    (record,) = read_dataset(write(tmp_path, {"a.jpg": PICTURE, "frames.csv": rows}))
    assert np.array_equal(record.instrument_mask(SIZE), 2 * SQUARE)
