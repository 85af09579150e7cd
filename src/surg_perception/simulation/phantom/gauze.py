"""A crumpled, woven swab, dry or soaked."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.simulation.phantom.noise import facing, smooth_noise, wandering_line

BLOODS = np.array([(40, 30, 140), (70, 60, 130), (85, 110, 200), (130, 115, 205), (45, 35, 75)])


@dataclass(frozen=True)
class Sprite:
    image: Image
    alpha: Mask  # 0 to 255


def render_gauze(rng: Generator, side: int, soaked: float) -> Sprite:
    """`soaked` runs from 0, white, to 1, all blood."""
    size = side, side
    alpha = _outline(rng, side)
    folds = _folds(rng, side)
    threads = _weave(rng, folds, side)
    cosine = facing(folds * side * rng.uniform(0.02, 0.06), rng.normal(0, 0.3, 2))
    shade = (0.45 + 0.55 * cosine) * np.clip(0.8 + 0.2 * folds, 0.4, 1.1)

    cotton = rng.uniform(215, 255) * rng.uniform(0.94, 1.0, 3)
    blood = BLOODS[rng.integers(len(BLOODS))] * rng.uniform(0.85, 1.15, 3)
    wet = np.clip(0.35 * smooth_noise(rng, size, 3, 3) + 2 * soaked - 0.5, 0, 1)
    colour = cotton + (blood - cotton) * wet[..., None]
    if rng.random() < 0.25:  # the thread that shows on an X-ray
        marker = np.zeros(size, np.uint8)
        cv2.polylines(marker, [wandering_line(rng, size, side / 16, 20, 0.2)], False, 1, 2)
        colour[marker > 0] *= (0.9, 0.55, 0.35)
    gaps = (1 - threads) * rng.uniform(0.15, 0.55)
    colour += (0.45 * blood - colour) * gaps[..., None]
    glints = 130 * wet * (rng.random(size) < 0.03 * rng.random()) * threads
    image = colour * shade[..., None] + glints[..., None]
    return Sprite(np.clip(image, 0, 255).astype(np.uint8), alpha)


def _outline(rng: Generator, side: int) -> Mask:
    corners = int(rng.integers(4, 9))
    angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
    points = np.column_stack([np.cos(angles), np.sin(angles) * rng.uniform(0.45, 1)])
    points *= rng.uniform(0.3, 0.45, (corners, 1))
    shape = np.zeros((side, side), np.float32)
    cv2.fillPoly(shape, [((points + 0.5) * side).astype(np.int32)], 1)
    soft = cv2.blur(shape, (side // 10, side // 10))
    frayed = soft * (1 + 0.4 * np.tanh(smooth_noise(rng, (side, side), 8, 3)))
    alpha: Mask = (np.clip((frayed - 0.5) * 12 + 0.5, 0, 1) * 255).astype(np.uint8)
    return alpha


def _folds(rng: Generator, side: int) -> Floats:
    """Long ridges with sharp valleys between them."""
    ridges = smooth_noise(rng, (side, int(side * rng.uniform(0.3, 0.9))), rng.uniform(3, 7), 2)
    rotation = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 180), 1)
    ridges = cv2.resize(ridges, (side, side))
    ridges = cv2.warpAffine(ridges, rotation, (side, side), borderMode=cv2.BORDER_REFLECT)
    folds: Floats = np.sqrt(ridges**2 + 0.01) * 1.3 - 0.6 + 0.4 * smooth_noise(rng, (side, side), 3)
    return folds


def _weave(rng: Generator, folds: Floats, side: int) -> Floats:
    """1 on a thread and 0 in a hole, through two layers of cloth."""
    rows, columns = np.indices((side, side), np.float32)
    pitch = rng.uniform(3, 7)
    holes = np.zeros((side, side), np.float32)
    for weight in (0.7, 0.4):
        angle = rng.uniform(0, np.pi)
        hole: Floats = np.array(weight, np.float32)
        for heading in (angle, angle + np.pi / 2):
            along = columns * float(np.cos(heading)) + rows * float(np.sin(heading))
            along += 3 * folds + 1.2 * smooth_noise(rng, (side, side), 12)
            hole = hole * np.clip(0.6 + 0.8 * np.sin(along * (2 * np.pi / pitch)), 0, 1)
        holes += hole
    threads: Floats = np.clip(1 - holes + 0.12 * rng.standard_normal(holes.shape), 0, 1)
    return threads
