"""Real instruments and gauze laid onto other frames, which gives exact crossings and instances."""

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Floats, Image, Mask, size_of
from surg_perception.simulation.phantom.gauze import BLOODS
from surg_perception.simulation.phantom.noise import smooth_noise
from surg_perception.training.augmentation.benches import draw_peg
from surg_perception.training.augmentation.sutures import draw_suture
from surg_perception.training.augmentation.warping import rotation_matrix, warp
from surg_perception.training.cutouts import Cutout
from surg_perception.training.example import (
    GAUZE,
    INSTRUMENTS,
    OUTSIDE,
    REGION,
    TYPES,
    Example,
)

_MIN_CONTRAST = 24  # grey levels
_HEAD_REACH = 0.17  # of the picture's width, from the tip
_GREY = np.array([[0.114, 0.587, 0.299]] * 3)


def blend(example: Example, layer: Image, where: Mask, rng: Generator) -> Mask:
    """Lay the layer on, in the scene's light. Returns the pixels that it covers."""
    covered: Mask = where & (example.planes[..., REGION] != OUTSIDE)
    x, y, width, height = cv2.boundingRect(covered.view(np.uint8))
    if width:
        box = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
        scene = example.image[box]
        alpha = cv2.GaussianBlur(covered[box].astype(np.float32), (3, 3), rng.uniform(0.4, 1.1))
        brightness = np.clip(np.mean(cv2.mean(scene)[:3]) / 95, 0.35, 1.25) ** 0.6
        lit = cv2.convertScaleAbs(layer[box], alpha=brightness * rng.uniform(0.8, 1.2))
        scene[:] = cv2.blendLinear(lit, scene, alpha, 1 - alpha)
    return covered


def cast_shadow(example: Example, where: Mask, tip: Floats, rng: Generator) -> None:
    """Darken the scene as a lamp beside the camera would. A shadow is no instrument."""
    width, height = example.size
    small = cv2.resize(where.view(np.uint8) * 255, (width // 2, height // 2))
    matrix = cv2.getRotationMatrix2D((tip / 2).tolist(), rng.normal(0, 16), rng.uniform(0.9, 1.3))
    matrix[:, 2] = matrix[:, 2] + rng.normal(0, rng.choice([0.012, 0.05]) * width, 2)
    shadow = cv2.warpAffine(small, matrix, size_of(small), borderMode=cv2.BORDER_REPLICATE)
    shadow = cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.6, 3))
    light = cv2.resize(
        255 - cv2.convertScaleAbs(shadow, alpha=rng.uniform(0.15, 0.65)), example.size
    )
    example.image = cv2.multiply(example.image, cv2.merge([light] * 3), scale=1 / 255)


def choose_course(example: Example, rng: Generator) -> tuple[Floats, Floats]:
    """A point on the frame's edge, and a tip. Instruments mostly work where the others are."""
    size = np.array(example.size, float)
    tip = rng.uniform(0.08, 0.92, 2) * size
    if example.tips and rng.random() < 0.5:
        other = list(example.tips.values())[rng.integers(len(example.tips))]
        tip = np.clip(other + rng.normal(0, 0.1 * size[0], 2), 0.08 * size, 0.92 * size)
    back = rotation_matrix(rng.uniform(0, 2 * np.pi))[0] + 1e-9
    ways = [way * (np.where(way > 0, size - tip, -tip) / way).min() for way in (back, -back)]
    # Half of all courses would be stubs, which show little of the head.
    return tip + (max(ways, key=np.linalg.norm) if rng.random() < 0.5 else ways[0]), tip


def _add_work_at(example: Example, tip: Floats, rng: Generator) -> None:
    """A tip is hardest to place against what it works on: needles, threads and pegs."""
    layer = example.image.copy()
    for _ in range(rng.choice([0, 1, 3, 8])):
        draw_peg(layer, tip + rng.normal(0, 0.05 * example.size[0], 2), rng)
    if rng.random() < 0.4:
        draw_suture(layer, tip + rng.normal(0, 0.012 * example.size[0], 2), rng)
    example.underlay(cv2.GaussianBlur(layer, (3, 3), 0.5))


def add_instrument(
    example: Example, layer: Image, where: Mask, tip: Floats, kind: int | None, rng: Generator
) -> None:
    """Blend a drawn instrument in, and label it. One that nobody could see is left out."""
    x0, y0 = np.maximum(tip - _HEAD_REACH * example.size[0], 0).astype(int)
    x1, y1 = np.maximum(tip + _HEAD_REACH * example.size[0], 0).astype(int)
    head = np.s_[y0:y1, x0:x1]
    # On a dark drape, a steel head may be all that shows.
    difference, shown = cv2.absdiff(layer, example.image), where.view(np.uint8)
    if max(*cv2.mean(difference, shown), *cv2.mean(difference[head], shown[head])) < _MIN_CONTRAST:
        return
    if example.view == "out_of_body" and rng.random() < 0.45:
        _add_work_at(example, tip, rng)
    if rng.random() < (0.08 if example.view == "ok" else 0.6):
        cast_shadow(example, where, tip, rng)
    where = blend(example, layer, where, rng)
    value = example.free_value()
    example.cover(where, instrument=value)
    example.tips[value] = tip
    if kind is not None:  # a type shows in the head; shafts are all alike
        example.planes[head][..., TYPES][where[head]] = kind


def paste_instrument(example: Example, cutout: Cutout, far: bool, rng: Generator) -> None:
    """With `far`, it is as thin as a camera over a bench sees it."""
    entry, tip = choose_course(example, rng)
    distance = float(np.linalg.norm(tip - entry))
    direction = (tip - entry) / distance
    scale = example.size[0] / cutout.frame_width * rng.uniform(0.55, 1.25)
    if far and cutout.shaft_length:
        scale = min(scale, example.size[0] * np.exp(rng.uniform(-3.8, -2.5)) / cutout.width)
    pixels, own_tip = _resized(cutout, scale, distance)
    if rng.random() < 0.5:
        pixels, own_tip = cv2.flip(pixels, 0), np.array([own_tip[0], len(pixels) - 1 - own_tip[1]])
    linear = rotation_matrix(np.arctan2(*direction[::-1]))
    rows = np.flatnonzero(pixels[:, 0, 3])
    cut = np.array([(0, row) for row in rows[[0, -1]]]) if len(rows) else np.zeros((1, 2))
    # Draw it back until the cut end is out of view.
    for _ in range(60):
        ends = (cut - own_tip) @ linear.T + tip
        if not ((ends > -1) & (ends < example.size)).all(axis=1).any():
            break
        tip = tip - 0.02 * example.size[0] * direction
    moved = cv2.warpAffine(pixels, np.column_stack([linear, tip - linear @ own_tip]), example.size)
    layer = cv2.cvtColor(moved, cv2.COLOR_BGRA2BGR)
    if example.view == "out_of_body":  # steel there has no red to reflect
        grey = rng.uniform(0.4, 1)
        layer = cv2.transform(layer, grey * _GREY + (1 - grey) * np.eye(3))
        if rng.random() < 0.6:
            layer = _mirroring(layer, example.image, tip, 2.5 * scale * cutout.width, rng)
    add_instrument(example, layer, moved[..., 3] > 140, tip, cutout.type, rng)


def _mirroring(layer: Image, scene: Image, tip: Floats, length: float, rng: Generator) -> Image:
    """A steel head mirrors its surroundings, so it stands out far less than a black shaft."""
    head = np.zeros(layer.shape[:2], np.float32)
    cv2.circle(head, tip.astype(int).tolist(), int(length * rng.uniform(0.8, 1.4)), 1, -1)
    surroundings = cv2.blur(scene, (31, 31))
    lit = cv2.addWeighted(layer, rng.uniform(0.7, 1.8), surroundings, rng.uniform(0, 0.45), 0)
    return cv2.blendLinear(lit, layer, head, 1 - head)


def _resized(cutout: Cutout, scale: float, reach: float) -> tuple[Image, Floats]:
    """The pixels and the tip, with any bare shaft stretched so that it spans `reach`."""
    size = np.maximum(np.rint(scale * np.array(size_of(cutout.pixels))), 4).astype(int)
    pixels = cv2.resize(cutout.pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    tip = (cutout.tip + 0.5) * size / size_of(cutout.pixels) - 0.5
    shaft = int(scale * cutout.shaft_length)
    missing = int(reach + 1.5 * scale * cutout.width - tip[0])
    if shaft and missing > 0:
        stretched = cv2.resize(pixels[:, :shaft], (shaft + missing, len(pixels)))
        pixels, tip = np.hstack([stretched, pixels[:, shaft:]]), np.add(tip, (missing, 0))
    return pixels, tip


def _placed(example: Example, donor: Example, rng: Generator) -> Example:
    """The donor's gauze at a new place and size."""
    x, y, width, height = cv2.boundingRect((donor.planes[..., GAUZE] == 1).view(np.uint8))
    natural = example.size[0] / donor.size[0]
    wanted = example.size[0] * np.exp(rng.uniform(-1.7, 0.4)) / max(width, height, 1)
    scale = np.clip(wanted, 0.55 * natural, 2.4 * natural) * np.exp(rng.normal(0, 0.12, 2))
    linear = rotation_matrix(rng.uniform(0, 2 * np.pi)) @ np.diag(scale * (rng.choice([-1, 1]), 1))
    middle = np.array([x + width / 2, y + height / 2])
    return warp(donor, linear, middle, rng.uniform(0.05, 0.95, 2) * example.size, example.size)


def _soaked(layer: Image, gauze: Mask, scene: Image, rng: Generator) -> Image:
    """Blood soaks in unevenly. Then only its texture tells gauze from tissue."""
    tissue = 1.15 * np.array(cv2.mean(scene)[:3])
    colour = (tissue if rng.random() < 0.6 else rng.choice(BLOODS)) * rng.uniform(0.6, 1.15) + 1
    own = np.array(cv2.mean(layer, gauze.view(np.uint8))[:3]) + 1
    patches = 0.35 * smooth_noise(rng, (22, 16), rng.uniform(2, 6), 2) + rng.uniform(0.3, 1.3)
    wet = cv2.resize(np.clip(patches, 0, 1), size_of(layer))
    stained = cv2.transform(layer, np.diag(np.minimum(colour / own, 2)))
    return cv2.blendLinear(stained, layer, wet, 1 - wet)


def stain_gauze(example: Example, rng: Generator) -> None:
    if (gauze := example.planes[..., GAUZE] == 1).any():
        share = cv2.blur(gauze.astype(np.float32), (5, 5))
        stained = _soaked(example.image, gauze, example.image, rng)
        example.image = cv2.blendLinear(stained, example.image, share, 1 - share)


def paste_gauze(example: Example, donor: Example, rng: Generator) -> None:
    moved = _placed(example, donor, rng)
    layer, gauze = moved.image, moved.planes[..., GAUZE] == 1
    if example.shows_tissue and rng.random() < 0.5:
        layer = _soaked(layer, gauze, example.image, rng)
    elif not example.shows_tissue and rng.random() < 0.7:  # on a bench it is mostly clean
        layer = cv2.transform(layer, _GREY)
        own_level = cv2.mean(layer, gauze.view(np.uint8))[0] + 1
        layer = cv2.convertScaleAbs(layer, alpha=min(rng.uniform(140, 200) / own_level, 2.5))
    if rng.random() < 0.2:  # near the lens, it is out of focus
        layer = cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.5, 1.4))
    example.cover(blend(example, layer, gauze & example.bare(), rng), gauze=1)


def paste_tissue(example: Example, shape: Example, tissue: Example, rng: Generator) -> None:
    """Tissue cut like a swab, so that a pasted edge alone does not mean gauze."""
    bare = (tissue.planes[..., INSTRUMENTS] == 0) & (tissue.planes[..., GAUZE] == 0)
    bare &= tissue.planes[..., REGION] != OUTSIDE
    where = bare & example.bare() & (_placed(example, shape, rng).planes[..., GAUZE] == 1)
    example.cover(blend(example, tissue.image, where, rng))
