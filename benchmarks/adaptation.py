"""What `adapt` gains on a new rig from five labelled frames, what it costs elsewhere, and how long
it and a click take. Uses no `test` frame.

A rig is a case with instrument masks. Take cases that the model did not train on.
"""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from accuracy import headlines
from common import Row, percentiles, report

from surg_perception import Perceiver
from surg_perception.adaptation.editor import Edit, Editor
from surg_perception.adaptation.labels import LabelFolder
from surg_perception.adaptation.outlining import box_of, iou
from surg_perception.adaptation.plan import evenly
from surg_perception.arrays import Mask, size_of
from surg_perception.cli.adapt import open_sam
from surg_perception.cli.options import ModelOption, OutOption
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.manifest import IGNORE, Record
from surg_perception.datasets.picking import encode_jpeg
from surg_perception.evaluation.evaluate import overall, score_all
from surg_perception.model.bundle import SHIPPED
from surg_perception.training.teaching.boxes import deepest_point

LABELLED_FRAMES = 5
NEW_TYPE = "new_tool"


def tools_of(record: Record) -> list[Mask]:
    mask = record.instrument_mask(size_of(record.image()))
    assert mask is not None
    mask = mask * (mask != IGNORE)
    if record.row.instruments_kind == "binary":
        mask = cv2.connectedComponents(mask)[1]
    tools = [mask == value for value in np.unique(mask) if value]
    return [tool for tool in tools if tool.mean() > 0.002]


def write_labels(records: list[Record], folder: Path, new_type: bool) -> None:
    """Masks alone, or with a type that the model does not know for every tool."""
    folder.mkdir(parents=True)
    frames = [("image", "instruments", "instruments_kind", "source", "case", "split")]
    boxes: list[tuple[object, ...]] = [("image", "type", "x0", "y0", "x1", "y1")]
    for record in records:
        row = record.row
        image, mask = (
            str((record.folder / str(p)).resolve()) for p in (row.image, row.instruments)
        )
        frames.append((image, mask, row.instruments_kind, "rig", "rig", "train"))
        boxes += [(image, NEW_TYPE, *box_of(tool)) for tool in tools_of(record) if new_type]
    for name, rows in (("frames.csv", frames), ("boxes.csv", boxes)):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def on_rig(records: list[Record], model: Path) -> Row:
    perceiver = Perceiver(model=model, workspace="bench")
    types = [t.type for record in records for t in perceiver.process(record.image()).instruments]
    dice = overall(score_all(records, perceiver), perceiver)["instruments"]["dice"]
    return {"dice": dice, "named_new": round(types.count(NEW_TYPE) / max(len(types), 1), 3)}


def clicks(records: list[Record], model: Path) -> Row:
    """One click in the middle of each tool, from the request to the saved labels."""
    torch.set_num_threads(1)  # as the command does
    seconds, overlaps = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = LabelFolder(Path(scratch), "bench")
        editor = Editor(folder, open_sam(), Perceiver(model=model, workspace="bench"))
        for index, record in enumerate(records):
            folder.add(name := f"rig/{index}.jpg", encode_jpeg(record.image()))
            editor.prepare(index)
            for tool in tools_of(record):
                (x, y), began = deepest_point(tool), time.perf_counter()
                editor.apply(Edit(action="tool", frame=name, x=x, y=y))
                seconds.append(time.perf_counter() - began)
                overlaps.append(iou(folder.frames[index].labels[-1].outline.mask(), tool))
    return {"tools": len(seconds), "median_iou": round(np.median(overlaps), 3)} | percentiles(
        seconds
    )


def main(
    dataset: Annotated[Path, typer.Argument(help="Its `val` split shows what is lost elsewhere.")],
    cases: list[str],
    out: OutOption,
    rigs: Annotated[Path | None, typer.Option(help="Holds the cases, if DATASET does not.")] = None,
    model: ModelOption = None,
    minutes: Annotated[float | None, typer.Option(help="In place of the default.")] = None,
    new_type: Annotated[bool, typer.Option(help="Give the rig's tools a new type.")] = True,
    click: Annotated[bool, typer.Option(help="Time clicks too.")] = True,
) -> None:
    start, everything = model or SHIPPED, read_dataset(dataset)
    with_masks = [
        record
        for record in (read_dataset(rigs) if rigs else everything)
        if record.row.instruments and record.row.split != "test"
    ]
    others = [r for r in everything if r.row.split == "val" and r.row.case not in cases]
    gains, clicked = [], []
    elsewhere = [{"model": "start"} | headlines(others, start)]
    for case in cases:
        own = [record for record in with_masks if record.row.case == case]
        labelled = evenly(list(filter(tools_of, own)), min(LABELLED_FRAMES, len(own) - 2))
        rest = [record for record in own if record not in labelled]
        write_labels(labelled, out / f"{case}-labels", new_type)
        command = [sys.executable, "-m", "surg_perception", "adapt", "--workspace", "bench"]
        command += ["--labels", str(out / f"{case}-labels"), "--out", str(out / case)]
        command += ["--model", str(start), *(["--minutes", str(minutes)] if minutes else [])]
        began = time.perf_counter()
        subprocess.run(command, check=True)
        seconds = round(time.perf_counter() - began)
        row = {"rig": case, "labelled": len(labelled), "scored": len(rest), "seconds": seconds}
        row["dice_before"] = on_rig(rest, start)["dice"]
        gains.append(row | on_rig(rest, out / case))
        elsewhere.append({"model": case} | headlines(others, out / case))
        clicked += labelled
    tables = {"on the rig": gains, f"on {len(others)} other frames": elsewhere}
    if click:
        tables["clicks"] = [clicks(clicked, start)]
    report(tables, out / "adaptation.json")


if __name__ == "__main__":
    typer.run(main)
