"""A frame of a replay's video."""

from surg_perception.arrays import Image, Size
from surg_perception.drawing.overlay import draw_evacuation
from surg_perception.evacuation.signals import Command
from surg_perception.result import FrameResult
from surg_perception.scaled_overlay import draw_scaled


def draw_overlay(image: Image, result: FrameResult, command: Command, size: Size) -> Image:
    overlay = draw_scaled(image, result, size)
    draw_evacuation(overlay, command.evacuation_l_per_min, command.reason)
    return overlay
