"""From clicks to the outline of one object."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.training.teaching.tools import Outliner

_MIN_PATCH = 0.0005  # of the frame; smaller patches and holes are SAM's noise
_MAX_TOOL_SHARE = 0.4  # of the frame; a larger reading is the background
_CHANGE_COST = 1.5  # too small a correction is easier to mend than too large a one
_BRUSH = 0.012  # of the frame's width


class Click(NamedTuple):
    x: int
    y: int
    inside: bool = True


def first_outline(sam: Outliner, image: Image, click: Click, guess: Mask | None) -> Mask:
    """`guess` is what the model found there.

    One click could mean a jaw, a shaft or the whole tool. The guess says which, and without one
    the larger readings are preferred. Parts that do not touch the clicked one take another click.
    """
    point = np.array(click[:2], float)
    readings = sam.outlines(image, inside=[point])
    if guess is not None:
        guess = _patch_at(guess, click)
        readings += sam.outlines(image, box=box_of(guess), inside=[point])
    cleaned = [(_cleaned(_patch_at(mask, click), [click]), score) for mask, score in readings]
    cleaned = [(mask, score) for mask, score in cleaned if mask[click.y, click.x]]
    if not cleaned:
        return _dab(image, click)
    if guess is None:
        areas = [mask.mean() for mask, _ in cleaned]
        largest = max((area for area in areas if area < _MAX_TOOL_SHARE), default=1.0)
        bonuses = [0.4 * area / largest if area <= largest else -1 for area in areas]
    else:
        bonuses = [iou(mask, guess) for mask, _ in cleaned]
    return cleaned[int(np.argmax(np.add(bonuses, [score for _, score in cleaned])))][0]


def corrected_outline(sam: Outliner, image: Image, clicks: Sequence[Click], previous: Mask) -> Mask:
    """`previous` with the last click obeyed. A click only adds, or only removes."""
    last = clicks[-1]
    if not last.inside:
        patch = _patch_at(previous, last)
        if not any(click.inside and patch[click.y, click.x] for click in clicks):
            return previous ^ patch  # nothing in that patch was ever asked for
    inside, outside = (
        [np.array(click[:2], float) for click in clicks if click.inside is wanted]
        for wanted in (True, False)
    )
    joint = sam.outlines(image, inside=inside, outside=outside, earlier=previous)
    alone = sam.outlines(image, inside=[np.array(last[:2], float)])
    # Each option is the set of pixels that would change.
    options = [(mask if last.inside else ~mask, score + 0.2) for mask, score in joint] + alone
    changeable = ~previous if last.inside else previous
    best, best_merit = _dab(image, last) & changeable, -np.inf
    for mask, score in options:
        change = _patch_at(mask & changeable, last)
        if not change.any() or change.mean() > _MAX_TOOL_SHARE:
            continue
        outline = previous ^ change
        disobeyed = sum(outline[click.y, click.x] != click.inside for click in clicks)
        merit = score - disobeyed - _CHANGE_COST * change.sum() / (change | previous).sum()
        if merit > best_merit:
            best, best_merit = change, merit
    return _cleaned(previous ^ best, clicks)


def iou(first: Mask, second: Mask) -> float:
    return int(np.count_nonzero(first & second)) / max(int(np.count_nonzero(first | second)), 1)


def box_of(mask: Mask) -> Floats:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([x, y, x + width, y + height], float)


def _dab(image: Image, click: Click) -> Mask:
    """For where SAM sees nothing: a click must always do something."""
    blank = np.zeros(image.shape[:2], np.uint8)
    return cv2.circle(blank, click[:2], round(_BRUSH * image.shape[1]), 1, -1) > 0


def _patch_at(mask: Mask, click: Click) -> Mask:
    patches = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
    own: Mask = mask & (patches == patches[click.y, click.x])
    return own


def _cleaned(mask: Mask, clicks: Sequence[Click]) -> Mask:
    """Without specks and pinholes, except those that were clicked."""
    for _ in range(2):  # the patches, then the holes
        _, patches, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        kept = statistics[:, cv2.CC_STAT_AREA] >= _MIN_PATCH * mask.size
        kept[[patches[click.y, click.x] for click in clicks]] = True
        mask = ~(mask & kept[patches.astype(int)])
    return mask
