"""Masks for frames that have only boxes or clicks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from surg_perception.arrays import Floats, Image, Mask, size_of
from surg_perception.datasets.manifest import (
    IGNORE,
    NOT_AN_INSTRUMENT,
    BoxRow,
    Record,
    Row,
    TipRow,
    read_rows,
)
from surg_perception.model.bundle import Bundle
from surg_perception.model.outputs import INSTRUMENT_CHANNEL
from surg_perception.model.weights import load_network
from surg_perception.training.labelling import bag_interior
from surg_perception.training.mask_tips import reaches
from surg_perception.training.teaching.boxes import boxed_tools
from surg_perception.training.teaching.clicks import ClickRow, clicked_tools
from surg_perception.training.teaching.prediction import as_batch, network_input, on_frame
from surg_perception.training.teaching.tools import Outliner, Tool
from surg_perception.training.teaching.writing import Additions, write_dataset

GAUZE_BOXES_FILE = "gauze_boxes.csv"
_POSSIBLE_LOGIT = -1.0
_BOX_SLACK = 0.03  # of the frame's width, by which a box may fall short of its tip
_HEAD_WIDTHS = 2.5  # a clicked instrument's head is taken as this many times its width long


class _GauzeBox(Row, frozen=True):
    image: str
    x0: float
    y0: float
    x1: float
    y1: float


def outline_dataset(
    records: Sequence[Record],
    clicks: Mapping[str, Sequence[ClickRow]],
    model: Bundle,
    sam: Outliner,
    out: Path,
) -> None:
    """Write the records to `out`, with masks wherever boxes or clicks say what to outline."""
    network = load_network(model)
    gauze_boxes = defaultdict(list)
    if (path := records[0].folder / GAUZE_BOXES_FILE).exists():
        for row in read_rows(path, _GauzeBox):
            gauze_boxes[row.image].append(np.array([row.x0, row.y0, row.x1, row.y1]))

    @torch.no_grad()
    def instrument_logits(image: Image) -> Floats:
        rgb, field = network_input(image, model.description.architecture.input_size)
        return on_frame(network(as_batch(rgb)).masks[0, INSTRUMENT_CHANNEL], field)

    def additions(record: Record) -> Additions:
        row, added = record.row, Additions()
        boxes = [box for box in record.boxes if box.type != NOT_AN_INSTRUMENT]
        clicked = clicks.get(row.image, ())
        tips_only = not any(click.points for click in clicked)
        if clicked and tips_only and (row.instruments or clicked[0].tip is not None):
            added.tips = [_tip_row(click.tip) for click in clicked if click.tip is not None]
            added.cells["tips_complete"] = True
        elif row.instruments is None and clicked and not boxes:
            tools = clicked_tools(record, clicked, sam)
            added = _as_labels(record, tools, np.zeros(record.image().shape[:2], bool))
            added.boxes = [_head_box(row.image, tool) for tool in tools if tool.type]
        elif row.instruments is None and boxes:
            image = record.image()
            logits = instrument_logits(image)
            tools = boxed_tools(image, boxes, logits > 0, sam, clicked)
            added = _as_labels(record, tools, _unexplained(record, boxes, tools, logits))
        if row.gauze is None and row.image in gauze_boxes:
            added.masks["gauze"] = _gauze_mask(record, gauze_boxes[row.image], sam)
            added.cells["gauze_by"] = "model"
        return added

    progress = tqdm(records, "outlining", unit="frame", mininterval=2)
    write_dataset(((record, additions(record)) for record in progress), out)


def _as_labels(record: Record, tools: Sequence[Tool], unknown: Mask) -> Additions:
    mask = unknown.astype(np.uint8) * np.uint8(IGNORE)
    # Where two outlines overlap, the larger has more likely spilt.
    for value, tool in enumerate(sorted(tools, key=lambda tool: -tool.pixels.sum()), 1):
        mask[tool.pixels] = value
    tips = [_tip_row(tool.tip, tool.tip_from_outline) for tool in tools if tool.tip is not None]
    cells = {"instruments_kind": "instances", "instruments_by": "model"}
    return Additions({"instruments": mask}, cells, tips=[] if record.tips else tips)


def _tip_row(tip: Floats, from_outline: bool = False) -> TipRow:
    x, y = tip.round(1).tolist()
    return TipRow(image="", jaw_a_x=x, jaw_a_y=y, jaw_b_x=x, jaw_b_y=y, from_outline=from_outline)


def _unexplained(
    record: Record, boxes: Sequence[BoxRow], tools: Sequence[Tool], logits: Floats
) -> Mask:
    """What may be an instrument that was not outlined. Some instruments have no box."""
    outlined = np.zeros(logits.shape, np.uint8)
    for tool in tools:
        outlined |= tool.pixels
    possible = ((logits > _POSSIBLE_LOGIT) & (outlined == 0)).view(np.uint8)
    # Opening drops the rims along outlines, where SAM is the better judge.
    kernel = np.ones((logits.shape[1] // 128 * 2 + 1,) * 2, np.uint8)
    unknown = cv2.dilate(cv2.morphologyEx(possible, cv2.MORPH_OPEN, kernel), kernel) > 0
    unknown &= ~bag_interior(record, size_of(logits))
    # An outline that does not reach a tip has lost its jaws, or is of something else.
    tips = [tool.tip for tool in tools if tool.tip is not None and reaches(tool.pixels, tool.tip)]
    for box in boxes:
        if not any(box.holds(tip, _BOX_SLACK * logits.shape[1]) for tip in tips):
            unknown[box.window] = True
    return unknown


def _head_box(image: str, tool: Tool) -> BoxRow:
    assert tool.tip is not None
    width = 2 * cv2.distanceTransform(tool.pixels.view(np.uint8), cv2.DIST_L2, 3).max()
    points = np.argwhere(tool.pixels)[:, ::-1]
    distances = np.linalg.norm(points - tool.tip, axis=1)
    head = np.vstack([points[distances < distances.min() + _HEAD_WIDTHS * width], [tool.tip]])
    (x0, y0), (x1, y1) = head.min(axis=0).round(), head.max(axis=0).round() + 1
    return BoxRow(image=image, type=str(tool.type), x0=x0, y0=y0, x1=x1, y1=y1)


def _gauze_mask(record: Record, boxes: Sequence[Floats], sam: Outliner) -> Mask:
    image = record.image()
    mask = np.zeros(image.shape[:2], np.uint8)
    for box in boxes:
        readings = sam.outlines(image, box=box)
        mask[np.any([pixels for pixels, _ in readings], axis=0) & (mask == 0)] = IGNORE
        mask[max(readings, key=lambda reading: reading[1])[0]] = 1
    if (instruments := record.instrument_mask(size_of(image))) is not None:
        mask[(instruments > 0) & (instruments != IGNORE)] = 0
    return mask
