"""What a console or a recorder lays over the picture, or round it."""

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Mask
from surg_perception.training.augmentation.benches import random_text
from surg_perception.training.augmentation.warping import black_out, warp
from surg_perception.training.example import OUTSIDE, REGION, Example


def on_console(example: Example, rng: Generator) -> Example:
    """As a recorder shows it: inside a plain surround, or under menus, insets and text."""
    size = np.array(example.size)
    if rng.random() < 0.45:
        shrunk = rng.uniform(0.68, 0.95), rng.choice([1, rng.uniform(0.75, 1)])
        example = warp(example, np.diag(shrunk), size / 2, size / 2, example.size)
        surround = rng.uniform(25, 150) * rng.uniform(0.95, 1.05, 3)
        black_out(example, example.planes[..., REGION] == OUTSIDE, surround)
    panels = np.zeros(example.image.shape[:2], np.uint8)
    if rng.random() < 0.7:  # a da Vinci's bar, with a panel for each arm
        height = rng.uniform(0.04, 0.11)
        top = 1 - height if rng.random() < 0.75 else 0
        for left in np.arange(4) / 4:
            _draw_panel(example, panels, (left + 0.005, top, 0.24, height), rng)
    for _ in range(rng.integers(3)):
        extent = rng.uniform(0.05, 0.3, 2)
        corner = np.where(rng.random(2) < 0.5, 0.01, 0.99 - extent)
        corner[rng.integers(2)] *= rng.choice([1, rng.random()])
        _draw_panel(example, panels, (*corner, *extent), rng)
    example.cover(panels.view(bool))
    return example


def _draw_panel(example: Example, panels: Mask, box: tuple[float, ...], rng: Generator) -> None:
    """`box` is left, top, width and height, as shares of the picture."""
    x, y, width, height = (np.array(box) * np.tile(example.size, 2)).astype(int).tolist()
    panel = example.image[y : y + height, x : x + width]
    if not panel.size:
        return
    colour = rng.uniform(15, 110) * np.array([rng.choice([1, 1, 1.9]), rng.uniform(1, 1.2), 1])
    panel[:] = cv2.addWeighted(panel, rng.choice([0, 0.25]), np.full_like(panel, colour), 1, 0)
    ink = (rng.uniform(150, 255),) * 3
    cv2.circle(panel, (7, 6), 4, (220, 160, 60) if rng.random() < 0.5 else ink, -1)
    for line in range(9, height, 11):
        cv2.putText(panel, random_text(rng, 16), (14, line), 0, 0.27, ink, 1, cv2.LINE_AA)
    panels[y : y + height, x : x + width] = 1
