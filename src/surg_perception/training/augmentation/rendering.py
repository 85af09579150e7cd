"""The phantom's parts as training material, with exact labels."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Image, Size
from surg_perception.camera.pinhole import Pinhole
from surg_perception.simulation.phantom.gauze import render_gauze
from surg_perception.simulation.phantom.instruments import SHEATH, STEEL, Tool, draw_tools
from surg_perception.simulation.phantom.noise import smooth_noise
from surg_perception.simulation.phantom.scene import VIEW_ANGLE_DEG
from surg_perception.simulation.phantom.smoke import veil
from surg_perception.simulation.phantom.tissue import render_tissue
from surg_perception.training.augmentation.pasting import add_instrument, choose_course
from surg_perception.training.example import CLEAR_LEVEL, GAUZE, OUTSIDE, REGION, Example

_STOCK_SEED = 7  # with an index, so that no training scene is one that Phantom(seed) renders
_TISSUES, _SWABS = 60, 200
_VISIBLE_LEVEL = 0.12


@lru_cache(_TISSUES)
def _tissue(index: int) -> Image:
    return render_tissue(np.random.default_rng([_STOCK_SEED, index + 1]), (512, 384))


@lru_cache(_SWABS)
def _swab(index: int) -> Example:
    rng = np.random.default_rng([_STOCK_SEED, index + 1])
    sprite = render_gauze(rng, int(rng.integers(200, 360)), rng.uniform(0, 1))
    canvas = np.zeros((384, 512, 3), np.uint8)
    side = len(sprite.alpha)
    canvas[:side, :side] = cv2.GaussianBlur(sprite.image, (0, 0), rng.uniform(0.4, 1.1))
    swab = Example.empty(canvas)
    swab.planes[:side, :side, GAUZE] = sprite.alpha > 127
    return swab


@lru_cache(1)
def _camera(size: Size) -> Pinhole:
    return Pinhole.with_view_angle(size, VIEW_ANGLE_DEG)


def rendered_tissue(rng: Generator) -> Example:
    example = Example.empty(_tissue(int(rng.integers(_TISSUES))))
    return replace(example, smoke=False, level=CLEAR_LEVEL, view="ok")


def rendered_swab(rng: Generator) -> Example:
    return _swab(int(rng.integers(_SWABS)))


def add_rendered_tool(example: Example, types: tuple[str, ...], far: bool, rng: Generator) -> None:
    camera = _camera(example.size)
    entry, tip_pixel = choose_course(example, rng)
    depth = rng.uniform(0.035, 0.07) if rng.random() < 0.5 else rng.uniform(0.05, 0.16)
    depth = rng.uniform(0.1, 0.24) if far else depth
    tip = camera.point_at(tip_pixel, depth)
    edge = camera.point_at(entry, depth * rng.uniform(0.5, 1))
    axis = (tip - edge) / np.linalg.norm(tip - edge)
    grey = rng.uniform(20, 110) * rng.uniform(0.9, 1.1, 3)
    tool = Tool(
        str(rng.choice(["grasper", "hook", "other"], p=[0.55, 0.3, 0.15])),
        port=edge - axis * 0.04,
        tip=tip,
        diameter=0.008 if far else rng.choice([0.005, 0.005, 0.008]),
        opening=max(0, rng.uniform(-0.15, 0.6)),
        roll=rng.uniform(0, 2 * np.pi),
        head_length=rng.uniform(0.01, 0.02),
        shaft=STEEL if rng.random() < 0.2 else replace(SHEATH, colour=tuple(grey)),
        bend=rng.uniform(-0.9, 0.9) if rng.random() < 0.4 else 0.0,
    )
    layer = example.image.copy()
    where = draw_tools(layer, camera, [tool]) > 0
    # From afar, rendered jaws look like those of any type.
    add_instrument(example, layer, where, tip_pixel, None if far else types.index(tool.type), rng)


def add_smoke(example: Example, rng: Generator) -> None:
    # A camera that is only ever labelled under rendered smoke would itself come to mean smoke.
    if not example.shows_tissue or example.smoke is None:
        return
    level = rng.uniform(0.04, 0.35) if rng.random() < 0.68 else rng.uniform(0.35, 0.92)
    unevenness = rng.uniform(0.1, 1.4)
    wisps = unevenness * smooth_noise(rng, (64, 48), rng.uniform(1.5, 5), 4)
    inside = (example.planes[..., REGION] != OUTSIDE).view(np.uint8)
    scene = np.array(cv2.mean(example.image, inside)[:3]) + 1
    brightness = np.clip(scene.max() * rng.uniform(0.9, 1.5), 90, 235)
    tint = np.exp(rng.normal((0.01, -0.02, 0.0), 0.035))
    if level > 0.25 and rng.random() < 0.45:  # mist, lit by what the tissue reflects
        tint *= (scene / scene.max()) ** rng.uniform(0.3, 0.95)
    scattered = example.image
    if rng.random() < 0.5:
        scattered = cv2.GaussianBlur(scattered, (0, 0), 0.3 + 1.5 * level)
    cv2.copyTo(veil(scattered, wisps, level, brightness * tint), inside, example.image)
    lower, upper = (1 - (1 - level) * (1 - before) for before in example.level)
    example.level = lower, upper
    # In one frame, a thin veil that is even cannot be told from a pale camera.
    is_visible = level * (0.4 + unevenness) >= _VISIBLE_LEVEL
    example.smoke = True if is_visible or example.smoke else None
