"""Identities and tips for a frame's instrument mask, from its outlines, boxes and key points."""

import math

import cv2
import numpy as np

from surg_perception.arrays import Floats, Mask
from surg_perception.datasets.manifest import IGNORE, Record
from surg_perception.tracking import cheapest_pairs
from surg_perception.training.example import (
    ANONYMOUS,
    INSTRUMENTS,
    REGION,
    TIPS_KNOWN,
    TIPS_UNKNOWN,
    TYPES,
    Example,
)
from surg_perception.training.mask_tips import Reading, reaches, read_outline

KEY_POINT_TYPE = "needle_driver"
_MIN_PATCH = 0.0005  # of the frame; smaller patches are crumbs of an outline
_MAX_TIP_GAP = 0.15  # of the frame's width, between a tip and the outline of its instrument


def label_instruments(
    example: Example, record: Record, mask: Mask, edge_distance: Floats, types: tuple[str, ...]
) -> list[int]:
    """Fill in identities and tips. Returns the values of instruments that are seen whole."""
    binary = record.row.instruments_kind == "binary"
    present = (mask > 0) & (mask != IGNORE)
    parts = cv2.connectedComponents(present.view(np.uint8))[1] if binary else mask * present
    plane = np.where(present, np.uint8(ANONYMOUS), mask)
    named, whole, tipless = [], [], mask == IGNORE
    areas = np.bincount(parts[present], minlength=1)
    for value, part in enumerate(np.flatnonzero(areas > _MIN_PATCH * mask.size)[:100], 1):
        own = parts == part
        reading = read_outline(own, edge_distance)
        # A patch of a binary mask may be two instruments that touch, or a piece of another.
        if binary and not _is_one_instrument(own, reading, record):
            tipless |= own
            continue
        plane[own] = value
        named.append(value)
        if reading.tip is not None and _is_credible(reading.tip, record, mask):
            example.tips[value] = reading.tip
        if len(reading.entries) == 1 and reading.single:
            whole.append(value)
    example.planes[..., INSTRUMENTS] = plane
    jaws = _label_key_points(example, record, types)
    if not record.row.tips_complete:
        for value in set(named) - set(example.tips):
            tipless |= plane == value
        _mark_unknown_tips(example, record, tipless, jaws)
    return [v for v in whole if v in example.tips and reaches(plane == v, example.tips[v])]


def _is_one_instrument(patch: Mask, reading: Reading, record: Record) -> bool:
    if not record.row.tips_complete:
        return reading.single
    tips = sum(reaches(patch, row.tip) for row in record.tips)
    return tips <= 1 if reading.single else tips == len(reading.entries) == 1


def _mark_unknown_tips(example: Example, record: Record, tipless: Mask, jaws: Mask) -> None:
    margin = np.ones((example.size[0] // 16,) * 2, np.uint8)
    near_tipless = cv2.dilate(tipless.view(np.uint8), margin) > 0
    example.planes[..., REGION][near_tipless & (jaws == 0)] = TIPS_UNKNOWN
    for box in record.boxes:  # a head has one tip, so the rest of its box has none
        if sum(box.holds(tip) for tip in example.tips.values()) == 1:
            example.planes[box.window][..., REGION] = TIPS_KNOWN
    for box in record.boxes:
        if not any(box.holds(tip) for tip in example.tips.values()):
            example.planes[box.window][..., REGION] = TIPS_UNKNOWN


def _is_credible(tip: Floats, record: Record, mask: Mask) -> bool:
    """Whether the end of an outline is the end of its instrument."""
    outlined = record.boxes and record.row.instruments_by == "model" and record.tips
    if outlined or record.row.tips_complete:
        return False  # the frame lists every tip that can be vouched for
    slack = 0.01 * mask.shape[1]
    (x0, y0), (x1, y1) = np.maximum([tip - 3 * slack, tip + 3 * slack], 0).astype(int)
    if (mask[y0:y1, x0:x1] == IGNORE).any():
        return False
    return not record.boxes or any(box.holds(tip, slack) for box in record.boxes)


def _label_key_points(example: Example, record: Record, types: tuple[str, ...]) -> Mask:
    """Given tips replace those read off outlines. Returns the pixels round hinged jaws."""
    plane = example.planes[..., INSTRUMENTS]
    all_jaws = np.zeros(plane.shape, np.uint8)
    heads = [row.head for row in record.tips if np.isfinite(row.tip).all()]
    for head, value in zip(heads, _owners(heads, example), strict=True):
        example.tips[value] = tip = head[:2].mean(axis=0)
        if np.isnan(head[2]).any():
            _ignore_gap(plane, value, tip)
            continue
        # Masks projected from a robot's joints miss the jaws; the key points say where they are.
        jaws = [head[[0, 2, 1]].astype(np.int32)]
        near, on = np.zeros((2, *plane.shape), np.uint8)
        cv2.polylines(near, jaws, False, 1, example.size[0] // 20)
        cv2.polylines(on, jaws, False, 1, example.size[0] // 100 + 1)
        example.planes[..., TYPES][near > 0] = types.index(KEY_POINT_TYPE)
        all_jaws |= near
        if record.row.instruments_by == "kinematics":
            plane[near > 0] = IGNORE
            plane[on > 0] = value
    return all_jaws


def _owners(heads: list[Floats], example: Example) -> list[int]:
    """Each head's instrument. One that no outline is near gets a value of its own."""
    if not heads:
        return []
    plane = example.planes[..., INSTRUMENTS]
    values = [int(value) for value in np.unique(plane) if 0 < value < ANONYMOUS]
    anchors = [head[:2].mean(axis=0) if np.isnan(head[2]).any() else head[2] for head in heads]
    gaps = [[math.dist(at, _nearest(plane == value, at)) for value in values] for at in anchors]
    pairs = cheapest_pairs(gaps, _MAX_TIP_GAP * example.size[0])
    spare = (value for value in range(1, ANONYMOUS) if value not in values)
    return [values[pairs[i]] if i in pairs else next(spare) for i in range(len(heads))]


def _nearest(pixels: Mask, point: Floats) -> Floats:
    points = np.reshape(cv2.findNonZero(pixels.view(np.uint8)), (-1, 2))
    nearest: Floats = points[np.linalg.norm(points - point, axis=1).argmin()]
    return nearest


def _ignore_gap(plane: Mask, value: int, tip: Floats) -> None:
    """An outline that stops short of its tip has missed a wire, thin jaws or a whole head."""
    if reaches(plane == value, tip):
        return
    outlined = (plane == value) | (plane == ANONYMOUS)
    middle, radius = tip, _MAX_TIP_GAP / 2 * plane.shape[1]
    if outlined.any() and (gap := math.dist(end := _nearest(outlined, tip), tip)) < 2 * radius:
        middle, radius = (end + tip) / 2, 0.8 * gap
    near = cv2.circle(np.zeros_like(plane), middle.astype(int).tolist(), int(radius), 1, -1)
    plane[(near > 0) & (plane == 0)] = IGNORE
