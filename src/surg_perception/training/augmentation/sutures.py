"""Threads, needles and clips: thin and often of steel, yet no instrument."""

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Floats, Image, size_of
from surg_perception.simulation.phantom.noise import wandering_line
from surg_perception.training.augmentation.warping import rotation_matrix
from surg_perception.training.example import Example

_THREADS = (130, 50, 90), (25, 25, 25), (225, 230, 230), (170, 80, 30), (60, 110, 40)


def add_sutures(example: Example, rng: Generator) -> None:
    layer = example.image.copy()
    for _ in range(rng.integers(1, 5)):
        draw_suture(layer, rng.uniform(0.04, 0.96, 2) * example.size, rng)
    example.underlay(cv2.GaussianBlur(layer, (3, 3), 0.5))


def draw_suture(image: Image, point: Floats, rng: Generator) -> None:
    """One of the three, which passes through `point`."""
    width, kind = image.shape[1], rng.choice(["thread", "needle", "clip"])
    if kind == "thread":
        line = wandering_line(rng, size_of(image), width / 40, 50, rng.uniform(0.1, 0.45))
        line = (line - line[rng.integers(len(line))] + point).astype(np.int32)
        colour = rng.choice(_THREADS).tolist()
        cv2.polylines(image, [line], False, colour, int(rng.integers(1, 3)), cv2.LINE_AA)
        return
    if kind == "needle":
        angles = np.linspace(0, rng.uniform(2, 3.3), 14)
        shape = np.column_stack([np.cos(angles), np.sin(angles) * rng.uniform(0.3, 1)])
        shape *= width * rng.uniform(0.03, 0.15)
    else:
        gap = rng.uniform(0.03, 0.2)
        shape = np.array([(1, gap * rng.random()), (0.3, gap), (0, 0), (0.3, -gap), (1, -gap)])
        shape *= width * rng.uniform(0.03, 0.11)
    shape -= shape[rng.integers(len(shape))]
    line = (shape @ rotation_matrix(rng.uniform(0, 2 * np.pi)) + point).astype(np.int32)
    thickness, steel = int(rng.integers(2, 6 if kind == "clip" else 5)), rng.uniform(40, 150)
    cv2.polylines(image, [line], False, (steel,) * 3, thickness, cv2.LINE_AA)
    cv2.polylines(image, [line], False, (steel + rng.uniform(20, 120),) * 3, 1, cv2.LINE_AA)
