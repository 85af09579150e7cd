"""Draws results on a picture, in place."""

from collections.abc import Sequence

import cv2
import numpy as np

from surg_perception.arrays import Box, Image, Mask
from surg_perception.gauze.pieces import GauzePiece
from surg_perception.instruments.instrument import Instrument
from surg_perception.smoke.reading import Smoke
from surg_perception.view.status import View

Colour = tuple[int, int, int]
GAUZE_COLOUR = (255, 235, 60)
_TOOL_COLOURS = ((80, 255, 80), (255, 140, 70), (60, 230, 255), (255, 110, 230))  # BGR; no reds
_WHITE, _AMBER = (255, 255, 255), (40, 190, 255)


def tool_colour(number: int) -> Colour:
    return _TOOL_COLOURS[(number - 1) % len(_TOOL_COLOURS)]


def draw_status(canvas: Image, view: View, smoke: Smoke) -> None:
    text = f"view: {view.value.replace('_', ' ')}"
    if smoke.valid:
        text = f"smoke {smoke.level:.0%}"
    colour = _WHITE if view is View.OK else _AMBER
    _write(canvas, text, (8 * _unit(canvas), 22 * _unit(canvas)), colour)


def draw_privacy_notice(canvas: Image) -> None:
    text = "hidden: not surely in a body. On a bench, set workspace:=bench"
    _write(canvas, text, (8 * _unit(canvas), canvas.shape[0] - 8 * _unit(canvas)), _AMBER)


def draw_evacuation(canvas: Image, flow_l_per_min: float, reason: str) -> None:
    text = (
        f"evacuating {flow_l_per_min:.1f} L/min" if flow_l_per_min else f"not evacuating: {reason}"
    )
    _write(
        canvas, text, (8 * _unit(canvas), 44 * _unit(canvas)), _AMBER if flow_l_per_min else _WHITE
    )


def draw_scene(canvas: Image, classes: Mask) -> None:
    """Class 0 and what is unknown stay as they are."""
    colours = cv2.applyColorMap(classes * np.uint8(71), cv2.COLORMAP_TURBO)
    shown = ((classes > 0) & (classes < 255)).view(np.uint8)
    cv2.copyTo(cv2.addWeighted(canvas, 0.6, colours, 0.4, 0), shown, canvas)


def draw_gauze(canvas: Image, mask: Mask, pieces: Sequence[GauzePiece]) -> None:
    unit = _unit(canvas)
    for piece in pieces:
        tint(canvas, mask, 255, piece.box, GAUZE_COLOUR)
        _write(canvas, "gauze", (piece.box[0], piece.box[1] - 4 * unit), GAUZE_COLOUR)


def draw_instruments(canvas: Image, mask: Mask, tools: Sequence[Instrument]) -> None:
    unit = _unit(canvas)
    for tool in tools:
        colour = tool_colour(tool.track_id or tool.label)
        tint(canvas, mask, tool.label, tool.box, colour)
        x, y = tool.tip or ((tool.box[0] + tool.box[2]) / 2, (tool.box[1] + tool.box[3]) / 2)
        if tool.tip:
            cv2.circle(canvas, (round(x), round(y)), round(6 * unit), (0, 0, 0), -1, cv2.LINE_AA)
            cv2.circle(canvas, (round(x), round(y)), round(4 * unit), colour, -1, cv2.LINE_AA)
        name = f"{tool.type} {tool.track_id or ''}".strip()
        if tool.pose:
            name += f", {1000 * np.linalg.norm(tool.pose.position):.0f} mm"
        _write(canvas, name, (x - 30 * unit, y + 26 * unit), colour)


def tint(canvas: Image, labels: Mask, label: int, box: Box, colour: Colour) -> None:
    x0, y0, x1, y1 = box
    patch = canvas[y0:y1, x0:x1]
    own = (labels[y0:y1, x0:x1] == label).view(np.uint8)
    mixing = np.column_stack([0.75 * np.eye(3), 0.25 * np.array(colour)])
    cv2.copyTo(cv2.transform(patch, mixing), own, patch)
    contours, _ = cv2.findContours(own, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x0, y0))
    cv2.drawContours(canvas, contours, -1, colour, max(1, round(_unit(canvas))))


def _unit(canvas: Image) -> float:
    """The scale of text and lines: 1 on a picture 720 pixels wide."""
    return float(max(canvas.shape[1] / 720, 0.6))


def _write(canvas: Image, text: str, corner: tuple[float, float], colour: Colour) -> None:
    font, scale, weight = cv2.FONT_HERSHEY_SIMPLEX, 0.5 * _unit(canvas), max(1, int(_unit(canvas)))
    (width, height), descent = cv2.getTextSize(text, font, scale, weight)
    x = int(max(2, min(corner[0], canvas.shape[1] - width - 2)))
    y = int(max(height + 2, min(corner[1], canvas.shape[0] - descent)))
    canvas[y - height - 2 : y + descent, x - 2 : x + width + 2] //= 3
    cv2.putText(canvas, text, (x, y), font, scale, colour, weight, cv2.LINE_AA)
