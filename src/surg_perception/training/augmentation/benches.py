"""Scenes outside a body: drapes, pads, boards, clutter, labels and photographs."""

import string
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Floats, Image, Size, size_of
from surg_perception.simulation.phantom.noise import facing, smooth_noise, wandering_line
from surg_perception.training.augmentation.warping import rotation_matrix
from surg_perception.training.example import CLEAR_LEVEL, Example

_STOCK_SEED, _STOCK_SIZE, _SURFACES = 11, (416, 320), 400
_DRAPES = (170, 115, 55), (130, 140, 50), (200, 160, 110), (90, 110, 40), (120, 60, 30)
_SKINS = (130, 165, 220), (150, 160, 225), (85, 120, 175), (55, 80, 125), (170, 200, 235)
_NEUTRALS = (230, 232, 232), (180, 185, 185), (110, 115, 115), (35, 35, 35), (90, 140, 170)


def bench(size: Size, photos: Sequence[Image], rng: Generator) -> Example:
    """A scene with no instrument, gauze or smoke. `photos` may be empty."""
    if photos and rng.random() < 0.42:
        image = _photograph(photos, size, rng)
        objects = rng.choice([0, 0, 4])
    else:
        image = _surface(size, rng)
        objects = rng.choice([0, 2, 5, 12, 30])
        if rng.random() < 0.3:
            _add_board(image, rng)
    for _ in range(objects):
        _add_object(image, photos, rng)
    for _ in range(rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])):
        _add_tube(image, rng)
    if rng.random() < 0.2:
        _add_pegs(image, rng)
    if rng.random() < 0.12:
        _add_label(image, rng)
    if rng.random() < 0.08:
        _add_face(image, rng)
    light = rng.uniform(0.75, 1.15) + rng.uniform(0.03, 0.2) * smooth_noise(rng, (22, 16), 1.5, 2)
    gains = cv2.resize(np.clip(170 * light, 30, 255).astype(np.uint8), size)
    image = cv2.multiply(image, cv2.merge([gains] * 3), scale=1 / 170)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 0.9 if rng.random() < 0.85 else 3))
    return replace(Example.empty(image), smoke=False, level=CLEAR_LEVEL, view="out_of_body")


def _colour(rng: Generator) -> Floats:
    if rng.random() < 0.2:
        return rng.uniform(15, 240, 3)
    palette = (_DRAPES, _SKINS, _NEUTRALS)[rng.choice(3, p=[0.3, 0.2, 0.5])]
    colour: Floats = rng.choice(palette) * rng.uniform(0.7, 1.1) * rng.uniform(0.92, 1.08, 3)
    return np.minimum(colour, 255)


@lru_cache(_SURFACES)
def _shading(index: int) -> Image:
    """A grey surface, 170 on average: plain or folded, and smooth, grained or woven."""
    rng = np.random.default_rng([_STOCK_SEED, index])
    width, height = size = _STOCK_SIZE
    shade = np.ones((height, width), np.float32)
    if rng.random() < 0.5:
        ridges = smooth_noise(rng, (width, int(height * rng.uniform(0.2, 1))), rng.uniform(2, 8), 2)
        relief = np.sqrt(cv2.resize(ridges, size) ** 2 + 0.02) * rng.uniform(3, 25)
        shade = facing(relief.astype(np.float32), rng.normal(0, 0.5, 2))
        shade /= shade.mean()
    if rng.random() < 0.35:
        pitch = rng.uniform(0.6, 2.2)
        weave = np.outer(np.sin(pitch * np.arange(height)), np.sin(pitch * np.arange(width)))
        shade = shade * (1 + rng.uniform(0.03, 0.15) * weave)
    grain = smooth_noise(rng, (int(width / rng.choice([1, 1, 8])), height), rng.uniform(15, 120), 2)
    shade = shade * (1 + rng.choice([0.005, 0.02, 0.08]) * cv2.resize(grain, size))
    levels: Image = np.clip(170 * shade, 0, 255).astype(np.uint8)
    return levels


def _random_crop(picture: Image, size: Size, scale: float, angle: float, rng: Generator) -> Image:
    linear = scale * rotation_matrix(angle) * (rng.choice([-1, 1]), 1)
    centre = rng.uniform(0.3, 0.7, 2) * size_of(picture)
    matrix = np.column_stack([linear, np.divide(size, 2) - linear @ centre])
    return cv2.warpAffine(picture, matrix, size, borderMode=cv2.BORDER_REFLECT)


def _surface(size: Size, rng: Generator) -> Image:
    shading = _shading(int(rng.integers(_SURFACES)))
    shade = _random_crop(shading, size, rng.uniform(0.9, 1.8), rng.uniform(0, 2 * np.pi), rng)
    return cv2.merge([cv2.convertScaleAbs(shade, alpha=level / 170) for level in _colour(rng)])


def _photograph(photos: Sequence[Image], size: Size, rng: Generator) -> Image:
    photo = photos[int(rng.integers(len(photos)))]
    scale = 352 / photo.shape[1] * np.exp(rng.uniform(-0.1, 1.1))
    angle = rng.normal(0, 0.2) if rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
    image = _random_crop(photo, size, scale, angle, rng)
    if rng.random() < 0.4:  # in any colour, red included, so that colour alone does not decide
        image = cv2.transform(image, np.eye(3)[rng.permutation(3)] * rng.uniform(0.6, 1.25, (3, 1)))
    elif rng.random() < 0.4:  # in the colours of skin, under a warm lamp
        tones = np.outer(rng.choice(_SKINS) * rng.uniform(0.8, 1.15, 3) / 170, (0.11, 0.59, 0.3))
        share = rng.uniform(0.4, 1)
        image = cv2.transform(image, share * tones + (1 - share) * np.eye(3))
    return image


def _add_object(image: Image, photos: Sequence[Image], rng: Generator) -> None:
    """A box, a disc or a cable, with a shadow."""
    size = np.array(size_of(image))
    if rng.random() < 0.15:
        line = wandering_line(rng, size_of(image), size[0] / 25, 30, 0.3)
        colour, thickness = _colour(rng).tolist(), int(rng.integers(1, 7))
        cv2.polylines(image, [line], False, colour, thickness, cv2.LINE_AA)
        return
    extent = size[0] * np.exp(rng.uniform(-3.4, -0.5)) * rng.uniform(0.35, 1, 2)
    centre, angle = rng.uniform(0, size), rng.uniform(0, 180)
    if rng.random() < 0.6:
        corners = cv2.boxPoints((centre.tolist(), extent.tolist(), angle))
        corners = (corners + rng.normal(0, 0.06 * extent.min(), (4, 2))).astype(np.int32)
    else:
        axes = (extent / 2).astype(int).tolist()
        corners = np.array(
            cv2.ellipse2Poly(centre.astype(int).tolist(), axes, int(angle), 0, 360, 15)
        )
    x0, y0 = np.clip(corners.min(axis=0), 0, size)
    x1, y1 = np.clip(corners.max(axis=0) + 1, 0, size)
    if x1 - x0 < 2 or y1 - y0 < 2:
        return
    if rng.random() < 0.5:
        shadow = (0.5 * image[y0, x0]).tolist()
        cv2.fillPoly(image, [corners + rng.integers(-4, 5, 2)], shadow, cv2.LINE_AA)
    patch = int(x1 - x0), int(y1 - y0)
    fill = (
        _photograph(photos, patch, rng) if photos and rng.random() < 0.3 else _surface(patch, rng)
    )
    inside = np.zeros(patch[::-1], np.uint8)
    cv2.fillPoly(inside, [corners - (x0, y0)], 1)
    cv2.copyTo(fill, inside, image[y0:y1, x0:x1])


def _add_tube(image: Image, rng: Generator) -> None:
    """A hose, a vessel or a bar. It shines like a shaft, but bends or lies whole in the view."""
    size = np.array(size_of(image))
    if rng.random() < 0.5:
        line = wandering_line(rng, size_of(image), size[0] / 25, 24, rng.uniform(0.18, 0.35))
    else:
        start, end = rng.uniform(0.1, 0.9, (2, 2)) * size
        elbow = end + (end - start) @ rotation_matrix(np.pi / 2) * rng.choice([0, 0.25, -0.25])
        line = np.array([start, end, elbow]).astype(np.int32)
    colour = _colour(rng) if rng.random() < 0.5 else np.full(3, rng.uniform(30, 170))
    width = size[0] * np.exp(rng.uniform(-4.3, -2.5))
    for share, shade in ((1, 0.55), (0.8, 0.8), (0.5, 1), (0.15, rng.uniform(1, 1.8))):
        thickness = max(round(share * width), 1)
        cv2.polylines(image, [line], False, (shade * colour).tolist(), thickness, cv2.LINE_AA)


def _lay_flat(image: Image, sheet: Image, rng: Generator, max_span: float = 1.4) -> None:
    """Lay a sheet on the bench, in perspective."""
    width, height = size_of(sheet)
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    span = image.shape[1] * rng.uniform(0.3, max_span)
    placed = (corners - corners.mean(axis=0)) * span / width @ rotation_matrix(rng.normal(0, 0.5))
    placed += rng.uniform(0.2, 0.8, 2) * size_of(image) + rng.normal(0, 0.04 * span, (4, 2))
    matrix = cv2.getPerspectiveTransform(corners, placed.astype(np.float32))
    cv2.warpPerspective(sheet, matrix, size_of(image), image, borderMode=cv2.BORDER_TRANSPARENT)


def _add_board(image: Image, rng: Generator) -> None:
    """A calibration target, a cutting mat or a board with holes."""
    paper, ink = _colour(rng), _colour(rng)
    if rng.random() < 0.5:
        paper, ink = np.full(3, rng.uniform(170, 250)), np.full(3, rng.uniform(15, 80))
    side = int(rng.integers(10, 40))
    tile = np.full((side, side, 3), paper, np.uint8)
    half, pattern = side // 2, rng.integers(3)
    if pattern == 0:
        tile[:half, :half] = tile[half:, half:] = ink
    elif pattern == 1:
        cv2.circle(tile, (half, half), int(side * rng.uniform(0.1, 0.35)), ink.tolist(), -1)
    else:
        tile[:2] = tile[:, :2] = ink
    _lay_flat(image, np.tile(tile, (160 // side, 220 // side, 1)), rng)


def _add_pegs(image: Image, rng: Generator) -> None:
    """A board of pegs that are all alike, because each is drawn from the same seed."""
    seed = rng.integers(2**32)
    for _ in range(rng.integers(2, 16)):
        seed = rng.integers(2**32) if rng.random() < 0.2 else seed
        draw_peg(image, rng.uniform(0.05, 0.95, 2) * size_of(image), np.random.default_rng(seed))


def draw_peg(image: Image, base: Floats, rng: Generator) -> None:
    """A post or a cone of a training task, perhaps with a ring. Pointed, but with no shaft."""
    colour, lean = _colour(rng), rotation_matrix(rng.normal(0, 0.8))
    height = image.shape[1] * rng.uniform(0.03, 0.18)
    radius, taper = height * rng.uniform(0.06, 0.3), rng.choice([0.05, 1])
    if rng.random() < 0.2:
        centre = base.astype(int).tolist()
        cv2.circle(image, centre, int(2 * radius) + 3, _colour(rng).tolist(), 3, cv2.LINE_AA)
    for left, right, shade in ((-1, 1, 0.65), (-0.7, 0.3, 1), (-0.4, -0.1, 1.25)):
        across = radius * np.array([left, right, right * taper, left * taper])
        outline = np.column_stack([across, (0, 0, -height, -height)]) @ lean + base
        cv2.fillConvexPoly(image, outline.astype(np.int32), (shade * colour).tolist(), cv2.LINE_AA)


def random_text(rng: Generator, length: int) -> str:
    return "".join(rng.choice(list(string.ascii_letters + 2 * string.digits + 8 * " "), length))


def _add_label(image: Image, rng: Generator) -> None:
    """Print on paper, as on a patient's label, or on a screen."""
    paper, ink = (rng.uniform(190, 255), 20) if rng.random() < 0.8 else (25, 220)
    sheet = np.full((150, 240, 3), paper * rng.uniform(0.93, 1, 3), np.uint8)
    pitch = int(rng.integers(12, 36))
    for y in range(pitch, 150, pitch):
        text = random_text(rng, int(rng.integers(5, 30)))
        cv2.putText(
            sheet, text, (8, y), int(rng.integers(5)), pitch / 36, (ink,) * 3, 1, cv2.LINE_AA
        )
    if rng.random() < 0.4:
        sheet[110:145, 20:200] = np.where(rng.random(90) < 0.5, paper, ink).repeat(2)[:, None]
    _lay_flat(image, sheet, rng)


def _add_face(image: Image, rng: Generator) -> None:
    """A rough head, perhaps in a cap and a mask: skin at close range is not tissue."""
    skin, cloth = rng.choice(_SKINS) * rng.uniform(0.8, 1.1), rng.choice(_DRAPES).tolist()
    sheet = np.full((200, 200, 3), _colour(rng), np.uint8)
    cv2.ellipse(
        sheet, (100, 80), (72, 75), 0, 0, 360, cloth if rng.random() < 0.5 else (30,) * 3, -1
    )
    for step in range(8):
        shade = (skin * (0.75 + 0.04 * step)).tolist()
        cv2.ellipse(sheet, (100, 115), (62 - 5 * step, 78 - 6 * step), 0, 0, 360, shade, -1)
    for x in (74, 126):
        cv2.ellipse(sheet, (x, 98), (12, 5), 0, 0, 360, (210, 210, 215), -1)
        cv2.circle(sheet, (x, 98), 5, (35, 35, 45), -1)
        cv2.ellipse(sheet, (x, 90), (16, 8), 0, 200, 340, (35, 40, 55), 3)
    cv2.ellipse(sheet, (100, 128), (11, 6), 0, 0, 180, (0.6 * skin).tolist(), 2)
    cv2.ellipse(sheet, (100, 155), (21, 7), 0, 0, 360, (skin * (0.6, 0.55, 0.8)).tolist(), -1)
    if rng.random() < 0.5:
        cv2.ellipse(sheet, (100, 155), (56, 42), 0, 0, 360, cloth, -1)
    relief = 1 + 0.12 * smooth_noise(rng, (200, 200), 5, 5)
    sheet = np.clip(cv2.blur(sheet, (3, 3)) * relief[..., None], 0, 255).astype(np.uint8)
    _lay_flat(image, sheet, rng, max_span=2.2)
