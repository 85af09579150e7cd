"""Whole instruments, with their tips, from boxes round their heads."""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.datasets.manifest import BoxRow
from surg_perception.tracking import cheapest_pairs
from surg_perception.training.mask_tips import distance_to_edge, read_outline, view_mask
from surg_perception.training.teaching.clicks import ClickRow
from surg_perception.training.teaching.tools import Outliner, Tool

_MIN_FILL = 0.06  # of a box, by its instrument
_MIN_PATCH = 0.1  # of the largest in an outline
_MIN_AGREEMENT = 0.6  # of a shaft's outline, with what the network finds
_SLACK = 0.01  # of the frame's width, by which a box may fall short of its tip


def boxed_tools(
    image: Image,
    boxes: Sequence[BoxRow],
    found: Mask,
    sam: Outliner,
    clicks: Sequence[ClickRow] = (),
) -> list[Tool]:
    """SAM outlines each head, and follows it along a shaft where a network has `found` one.

    A box that has a click takes its tip from that, and not from the outline.
    """
    edge_distance = distance_to_edge(view_mask(image))
    rows = _clicks_by_box(boxes, clicks)
    heads = [_head(image, box, row, found, sam) for box, row in zip(boxes, rows, strict=True)]
    tools = []
    for box, row, head in zip(boxes, rows, heads, strict=True):
        window, pixels = _window(box, found.shape), np.zeros_like(head)
        if head.sum() >= _MIN_FILL * window.sum():
            others = [other for other in heads if other is not head and other.any()]
            whole = head | _shaft(image, head, window, others, found, sam)
            kernel = np.ones((5, 5), np.uint8)
            pixels = cv2.morphologyEx(whole.view(np.uint8), cv2.MORPH_CLOSE, kernel).view(bool)
        if row is not None:
            tools.append(Tool(pixels & ~_beyond_tip(row, found.shape), row.tip, box.type))
        elif pixels.any():
            tip = tip_in_box(pixels, box, edge_distance)
            tools.append(Tool(pixels, tip, box.type, tip_from_outline=True))
    return tools


def _clicks_by_box(boxes: Sequence[BoxRow], clicks: Sequence[ClickRow]) -> list[ClickRow | None]:
    """Pairs each box with the row of its type that is nearest, in units of the box's diagonal."""
    rows = [row for row in clicks if row.points]
    costs = np.ones((len(boxes), len(rows)))
    for (i, box), (j, row) in product(enumerate(boxes), enumerate(rows)):
        corners = np.array([[box.x0, box.y0], [box.x1, box.y1]])
        middle = row.clicks[0] if row.tip is None else (row.clicks[0] + row.tip) / 2
        if row.type in (None, box.type):
            costs[i, j] = math.dist(middle, corners.mean(axis=0)) / max(math.dist(*corners), 1)
    pairs = cheapest_pairs(costs, 1)
    return [rows[pairs[i]] if i in pairs else None for i in range(len(boxes))]


def _beyond_tip(row: ClickRow, shape: tuple[int, ...]) -> Mask:
    """Pixels so far ahead of the tip that not even the longer of two open jaws reaches them."""
    if row.tip is None:
        return np.zeros(shape, bool)
    axis = row.tip - row.clicks[0]
    length = max(float(np.linalg.norm(axis)), 1)
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    ahead: Floats = ((xs - row.tip[0]) * axis[0] + (ys - row.tip[1]) * axis[1]) / length
    return ahead > _SLACK * shape[1] + 0.15 * length


def _window(box: BoxRow, shape: tuple[int, ...]) -> Mask:
    window = np.zeros(shape, bool)
    window[box.window] = True
    return window


def _head(image: Image, box: BoxRow, row: ClickRow | None, found: Mask, sam: Outliner) -> Mask:
    """In a box, SAM may outline the tissue that the jaws hold. The network says which is steel."""
    window = _window(box, found.shape)
    corners = np.array([box.x0, box.y0, box.x1, box.y1])
    readings = sam.outlines(image, box=corners, inside=list(row.clicks) if row else ())
    heads = [(_without_crumbs(pixels & window), score) for pixels, score in readings]
    return max(heads, key=lambda head: head[1] + _iou(head[0], found & window))[0]


def _without_crumbs(pixels: Mask) -> Mask:
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA]
    kept: Mask = pixels & (areas >= _MIN_PATCH * areas[1:].max(initial=0))[patches]
    return kept


def _shaft(
    image: Image,
    head: Mask,
    window: Mask,
    other_heads: Sequence[Mask],
    found: Mask,
    sam: Outliner,
) -> Mask:
    """The rest of the instrument: SAM's outline, or the network's where SAM loses it."""
    patches = cv2.connectedComponents((found | head).view(np.uint8))[1]
    joined = np.isin(patches, np.unique(patches[head]))
    behind = joined & ~window
    clicks = [deepest_point(head)]
    shared = any((joined & other).any() for other in other_heads)
    # In a patch with two instruments, only what is next to this head is surely its shaft.
    reach = np.ones((image.shape[1] // 12,) * 2, np.uint8)
    own = behind & (cv2.dilate(head.view(np.uint8), reach) > 0) if shared else behind
    if own.any():
        clicks.append(deepest_point(own))
    readings = sam.outlines(image, inside=clicks, outside=list(map(deepest_point, other_heads)))
    shafts = []
    for pixels, _ in readings:
        parts = cv2.connectedComponents((pixels | head).view(np.uint8))[1]
        shaft = pixels & (found | ~window) & np.isin(parts, np.unique(parts[head]))
        swallows = any((shaft & other).sum() > 0.3 * other.sum() for other in other_heads)
        if not swallows and (shaft & found).sum() >= _MIN_AGREEMENT * shaft.sum():
            shafts.append(shaft)
    best = max(shafts, key=lambda shaft: _iou(shaft, joined), default=np.zeros_like(head))
    lost = behind.sum() > 0.3 * head.sum() and _iou(best & ~window, behind) < 0.5
    return joined if lost and not shared else best


def deepest_point(pixels: Mask) -> Floats:
    padded = cv2.copyMakeBorder(pixels.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    x, y = cv2.minMaxLoc(cv2.distanceTransform(padded, cv2.DIST_L1, 3))[3]
    return np.array([x - 1.0, y - 1.0])


def _iou(first: Mask, second: Mask) -> float:
    return int(np.count_nonzero(first & second)) / max(int(np.count_nonzero(first | second)), 1)


def tip_in_box(pixels: Mask, box: BoxRow, edge_distance: Floats) -> Floats | None:
    """The instrument's far end, if that is in the front half of its box."""
    points = np.argwhere(pixels)[:, ::-1]
    corners = np.array([[box.x0, box.y0], [box.x1, box.y1]])
    in_box = ((points >= corners[0]) & (points <= corners[1])).all(axis=1)
    reading = read_outline(pixels, edge_distance)
    if in_box.mean() < 0.85:
        rear = points[~in_box].mean(axis=0)
    elif reading.entries:
        rear = np.mean(reading.entries, axis=0)
    else:  # a head with no shaft does not say which end is its front
        return None
    reach = np.linalg.norm(points - rear, axis=1)
    far = reach >= 0.97 * reach.max()
    # Far points on both sides of the box mean that the instrument runs on past it.
    far_end = points[far].mean(axis=0) if in_box[far].any() else None
    for guess in (reading.tip, far_end):
        if guess is None:
            continue
        tip: Floats = np.clip(guess, *corners)
        inside = np.linalg.norm(tip - guess) <= _SLACK * pixels.shape[1]
        # An outline that stops short of the box's middle has lost its jaws.
        if inside and np.linalg.norm(tip - rear) > np.linalg.norm(corners.mean(axis=0) - rear):
            return tip
    return None
