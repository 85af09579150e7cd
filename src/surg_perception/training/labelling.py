"""From a dataset's record to an Example, cropped to the field of view as at run time."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask
from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view
from surg_perception.datasets.manifest import IGNORE, NOT_AN_INSTRUMENT, Record
from surg_perception.smoke.reading import DENSE_LEVEL
from surg_perception.training.cutouts import Cutout, cut_out
from surg_perception.training.example import (
    CLEAR_LEVEL,
    GAUZE,
    INSTRUMENTS,
    OUTSIDE,
    REGION,
    TIPS_UNKNOWN,
    TYPES,
    UNKNOWN_LEVEL,
    USABLE,
    Example,
)
from surg_perception.training.instrument_labels import label_instruments
from surg_perception.training.mask_tips import distance_to_edge, view_mask
from surg_perception.training.recipe import Recipe

_MIN_FRAMES_TO_RANK = 5
_MAX_SIDE = 720  # twice the network's: more would only cost memory and alias
# Smoke grades have no measured density; these spans put them on the scale of rendered smoke.
_LEVELS = {1: (0.15, DENSE_LEVEL), 2: (DENSE_LEVEL + 0.05, 0.85), None: (0.08, 0.85)}


@dataclass(frozen=True)
class Labelled:
    """An Example without its picture and with compressed planes, so that many fit in memory."""

    record: Record
    field: FieldOfView
    labels: Example  # its image and planes are empty
    packed_planes: bytes
    packed_scene: bytes
    cutouts: list[Cutout]
    gauze_share: float  # of the picture
    haze: float  # comparable only within one case
    checksum: int  # of the picture and every label

    @property
    def has_gauze(self) -> bool:
        return self.gauze_share > 0

    def example(self) -> Example:
        image = _cropped(self.record.image(), self.field, cv2.INTER_AREA)
        planes = _unpacked(self.packed_planes).reshape(*image.shape[:2], 4)
        scene = _unpacked(self.packed_scene).reshape(image.shape[:2]) if self.packed_scene else None
        tips = dict(self.labels.tips)
        return replace(self.labels, image=image, planes=planes, tips=tips, scene=scene)


def _unpacked(packed: bytes) -> Mask:
    return np.frombuffer(bytearray(zlib.decompress(packed)), np.uint8)


def _cropped(picture: Image, field: FieldOfView, interpolation: int) -> Image:
    scale = _MAX_SIDE / max(field.size)
    if scale >= 1:
        return field.crop(picture)
    return cv2.resize(field.crop(picture), None, fx=scale, fy=scale, interpolation=interpolation)


def with_recipe_labels(record: Record, recipe: Recipe) -> Record:
    """The record, with what the recipe says of its whole source."""
    row = record.row
    if row.source not in recipe.clear_sources:
        return record
    known = {"smoke": bool(row.smoke), "gauze": row.gauze or "none"}
    return replace(record, row=row.model_copy(update=known))


def label_record(record: Record, types: tuple[str, ...], recipe: Recipe) -> Labelled:
    record = with_recipe_labels(record, recipe)
    row, image = record.row, record.image()
    example = Example.empty(image)
    example.smoke, example.view = row.smoke, _view(record, recipe)
    example.level = UNKNOWN_LEVEL
    if row.smoke is not None:
        example.level = _LEVELS[row.smoke_grade or None] if row.smoke else CLEAR_LEVEL
    gauze = record.gauze_mask(example.size)
    example.planes[..., GAUZE] = (
        IGNORE if gauze is None else np.where(gauze == IGNORE, gauze, gauze > 0)
    )
    inside = view_mask(image)
    _label_boxes(example, record, types)
    cutouts = []
    if (instruments := record.instrument_mask(example.size)) is not None:
        edge_distance = distance_to_edge(inside)
        whole = label_instruments(example, record, instruments, edge_distance, types)
        if row.source in recipe.coarse_sources or row.instruments_by == "kinematics":
            _ignore_outlines(example)
            example.outline_weight = 0.5
        else:
            example.outline_weight = 0.5 if row.instruments_by == "model" else 1
            cutouts = [cut for value in whole if (cut := cut_out(example, value, edge_distance))]
    else:
        example.planes[..., INSTRUMENTS] = np.where(bag_interior(record, example.size), 0, IGNORE)
        example.planes[..., REGION] = TIPS_UNKNOWN
    example.planes[..., REGION][inside == 0] = OUTSIDE
    if row.scene or recipe.scene_from_parts:
        example.scene = record.scene_mask(example.size)
    return _stored(record, example, cutouts)


def _view(record: Record, recipe: Recipe) -> str | None:
    row = record.row
    if row.view:
        return row.view
    if {row.source, row.case} & {*recipe.bench_sources}:
        return "out_of_body"
    if row.source in recipe.ex_vivo_sources:
        return USABLE
    if row.instruments or row.smoke or row.scene:
        return recipe.unlabelled_view
    return None


def _stored(record: Record, example: Example, cutouts: list[Cutout]) -> Labelled:
    field = find_field_of_view(example.image)
    planes = _cropped(example.planes, field, cv2.INTER_NEAREST_EXACT)
    scale, corner = planes.shape[1] / field.size[0], field.box[:2]
    tips = {value: (tip - corner) * scale for value, tip in example.tips.items()}
    labels = replace(example, image=np.empty(0), planes=np.empty(0), tips=tips, scene=None)
    packed, scene = zlib.compress(planes.tobytes(), 1), b""
    if example.scene is not None:
        scene = zlib.compress(_cropped(example.scene, field, cv2.INTER_NEAREST_EXACT).tobytes(), 1)
    checksum = zlib.crc32(example.image.tobytes() + packed + scene + repr(labels).encode())
    gauze_share = float((planes[..., GAUZE] == 1).mean())
    haze = _haze(field.crop(example.image))
    return Labelled(record, field, labels, packed, scene, cutouts, gauze_share, haze, checksum)


def _haze(image: Image) -> float:
    """Smoke lifts the darkest channel of even the most colourful parts (He et al. 2009)."""
    small = cv2.resize(cv2.resize(image, (176, 128)), (88, 64))[8:-8, 12:-12]
    darkest = cv2.erode(small.min(axis=2), np.ones((3, 3), np.uint8))
    return float(np.percentile(darkest / (small.max(axis=2) + 5.0), 25))


def presume_clear(frames: list[Labelled], share: float) -> list[Labelled]:
    """Label the least hazy frames of each case that has no smoke labels as clear.

    Without clear examples of a camera, the network takes that camera's paleness for smoke.
    """
    cases = defaultdict(list)
    for index, frame in enumerate(frames):
        cases[frame.record.row.case].append(index)
    frames = list(frames)
    for members in cases.values():
        unknown = [index for index in members if frames[index].labels.smoke is None]
        if len(unknown) < max(_MIN_FRAMES_TO_RANK, len(members) / 2):
            continue  # what a labeller left out of a labelled case is doubtful
        for index in sorted(unknown, key=lambda i: frames[i].haze)[: int(share * len(unknown))]:
            labels = replace(frames[index].labels, smoke=False, level=CLEAR_LEVEL)
            frames[index] = replace(frames[index], labels=labels)
    return frames


def _ignore_outlines(example: Example) -> None:
    plane = example.planes[..., INSTRUMENTS]
    present = ((plane > 0) & (plane != IGNORE)).view(np.uint8)
    band = np.ones((example.size[0] // 256 * 2 + 1,) * 2, np.uint8)
    plane[cv2.morphologyEx(present, cv2.MORPH_GRADIENT, band) > 0] = IGNORE


def _label_boxes(example: Example, record: Record, types: tuple[str, ...]) -> None:
    claims = np.zeros(example.planes.shape[:2], np.uint8)
    for box in record.boxes:
        if box.type == NOT_AN_INSTRUMENT:  # a bag is white and crumpled, and not gauze
            gauze = example.planes[box.window][..., GAUZE]
            gauze[gauze == IGNORE] = 0
        else:
            example.planes[box.window][..., TYPES] = types.index(box.type)
            claims[box.window] += 1
    if len(record.boxes) > 1:
        example.planes[..., TYPES][claims > 1] = IGNORE


def bag_interior(record: Record, size: tuple[int, int]) -> Mask:
    """Pixels that are surely a specimen bag: the middle of its box, away from any instrument's."""
    bags, heads = np.zeros((2, *size[::-1]), np.uint8)
    for box in record.boxes:
        if box.type == NOT_AN_INSTRUMENT:
            middle = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
            cv2.ellipse(
                bags, (middle, (0.75 * (box.x1 - box.x0), 0.75 * (box.y1 - box.y0)), 0), 1, -1
            )
        else:
            heads[box.window] = 1
    if bags.any():
        bags[cv2.dilate(heads, np.ones((size[0] // 8,) * 2, np.uint8)) > 0] = 0
    return bags.view(bool)
