"""COCO instance segmentation, as COCO itself, CVAT, Roboflow and Label Studio lay it out."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surg_perception.arrays import Mask, Size
from surg_perception.datasets.classes import TIP, labelled_classes, plain_name
from surg_perception.datasets.manifest import NOT_AN_INSTRUMENT, Record, Split
from surg_perception.datasets.naming import frame_row, locate, split_mentioned
from surg_perception.datasets.options import OPTIONS_FILE, DatasetOptions
from surg_perception.datasets.outlines import Shape, fill_polygons, outline_record
from surg_perception.errors import UserError, one_line

Content = dict[str, Any]
_OTHER_TASKS = re.compile("(captions|image_info|labels|panoptic|person_keypoints|stuff)(_|$)")
_DEFAULT_SUBSET = "default"


def find_coco(folder: Path) -> dict[Path, Content]:
    """The folder's COCO files. Other JSON is left alone."""
    places = "", "[!.]*/", "[!.]*/[aA]nnotations/"
    paths = sorted(path for place in places for path in folder.glob(f"{place}[!.]*.json"))
    paths = [path for path in paths if path.parent.name not in ("images", "labels")]
    if any(path.name.startswith("instances") for path in paths):
        paths = [path for path in paths if not _OTHER_TASKS.match(path.stem)]
    found = {}
    for path in paths:
        with _refusing_malformed(path):
            content = json.loads(path.read_bytes())
        if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            found[path] = content
    return found


def read_coco(folder: Path, files: dict[Path, Content], options: DatasetOptions) -> list[Record]:
    declared, used = set[str](), set[str]()
    for path, content in files.items():
        with _refusing_malformed(path):
            names = _class_names(content)
            declared |= set(names.values())
            used |= {names[each["category_id"]] for each in content["annotations"]}
    classes = labelled_classes(declared, used, options)
    subsets = {path: _subset(folder, path, files) for path in files}
    splits = _splits(subsets.values(), options)
    records: list[Record] = []
    for path, subset in subsets.items():
        with _refusing_malformed(path):
            # A class that this file does not declare is unknown in its frames, not absent.
            own = classes & set(_class_names(files[path]).values())
            records += _records(folder, path, files[path], subset, splits[subset], own)
    return records


@contextmanager
def _refusing_malformed(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is not COCO: {one_line(error)}") from error


def _class_names(content: Content) -> dict[int, str]:
    return {category["id"]: plain_name(category["name"]) for category in content["categories"]}


def _dataset_root(folder: Path, path: Path) -> Path:
    """The folder that a COCO file describes."""
    is_nested = path.parent != folder and path.parent.name.lower() == "annotations"
    return path.parents[1] if is_nested else path.parent


def _subset(folder: Path, path: Path, paths: Collection[Path]) -> str:
    """The name of the file or of its folder, whichever tells it from the other COCO files."""
    home = _dataset_root(folder, path)
    name = re.sub("^(instances|annotations|result)(_|$)", "", path.stem) or _DEFAULT_SUBSET
    if home == folder:
        return name
    is_alone = sum(other.parent == path.parent for other in paths) == 1
    by_folder = split_mentioned(home.name) or (is_alone and not split_mentioned(name))
    return home.name if by_folder else name


def _splits(subsets: Collection[str], options: DatasetOptions) -> dict[str, Split | None]:
    """Each subset's split, or None where the pictures' folders must decide it."""
    splits = {name: options.splits.get(name) or split_mentioned(name) for name in subsets}
    unnamed = [name for name, split in splits.items() if not split and name != _DEFAULT_SUBSET]
    if unnamed and "train" in splits.values():  # the others are probably meant to be held out
        raise UserError(
            f"the subset {unnamed[0]} is not named train, val or test: say which it is with "
            f"`splits: {{{unnamed[0]}: val}}` in {OPTIONS_FILE}"
        )
    return splits


def _records(
    folder: Path, path: Path, content: Content, subset: str, split: Split | None, classes: set[str]
) -> Iterator[Record]:
    names = _class_names(content)
    sizes = {
        image["id"]: (int(image["width"]), int(image["height"])) for image in content["images"]
    }
    shapes = defaultdict(list)
    for each in content["annotations"]:
        if (name := names[each["category_id"]]) in classes:
            if not each.get("segmentation") and name not in (TIP, NOT_AN_INSTRUMENT):
                kind = "key points" if each.get("keypoints") else "a box"
                raise UserError(
                    f"{path}: annotation {each['id']} ({name}) is {kind} without an outline"
                )
            shapes[each["image_id"]].append(_shape(name, each, sizes[each["image_id"]]))
    home = _dataset_root(folder, path)
    places = [f"images/{subset}", f"{subset}/images", subset, "images", "data", "."]
    roots = [base / place for base in (home, folder) for place in places if (base / place).is_dir()]
    for image in content["images"]:
        if (picture := locate(image["file_name"], roots)) is None:
            raise UserError(f"{roots[0] / image['file_name']} is missing")
        row = frame_row(folder, picture, split, (subset, *home.relative_to(folder).parts))
        yield outline_record(folder, row, sizes[image["id"]], shapes[image["id"]], classes)


def _shape(name: str, annotation: Content, size: Size) -> Shape:
    outline = annotation.get("segmentation") or []
    x, y, width, height = map(float, annotation["bbox"])
    box = np.array([x, y, x + width, y + height], float)
    if isinstance(outline, dict):
        return Shape(name, box, partial(_run_lengths, outline))
    polygons = [np.array(points, float).reshape(-1, 2) for points in outline]
    return Shape(name, box, partial(fill_polygons, polygons, size))


def _run_lengths(coded: Content) -> Mask:
    if not isinstance(coded["counts"], str):
        coded = coco_mask.frPyObjects(coded, *coded["size"])
    mask: Mask = coco_mask.decode(coded)
    return mask
