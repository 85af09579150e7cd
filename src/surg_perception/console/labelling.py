"""The labelling page's routes, and its state as JSON."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from aiohttp import web

from surg_perception.adaptation.editor import Edit
from surg_perception.adaptation.labels import Frame, Label
from surg_perception.adaptation.outcome import Outcome
from surg_perception.adaptation.plan import MIN_FRAMES
from surg_perception.adaptation.session import Session
from surg_perception.arrays import Mask
from surg_perception.console.server import create_app
from surg_perception.datasets.classes import GAUZE, UNTYPED
from surg_perception.datasets.coco_writing import IMAGES_FOLDER
from surg_perception.files import printable, read_picture
from surg_perception.result import FrameResult
from surg_perception.training.mask_tips import distance_to_edge, read_outline, view_mask

Json = dict[str, Any]
_MORE_FRAMES = 5


def labelling_app(session: Session) -> web.Application:
    async def reply(work: Callable[[], object]) -> web.Response:
        """Every request is answered with the whole state, so the page keeps none of its own."""
        state = await asyncio.to_thread(lambda: {"result": work()} | _state(session))
        return web.json_response(state)

    def index_in(request: web.Request) -> int:
        if (index := int(request.match_info["index"])) >= len(session.folder.frames):
            raise web.HTTPNotFound
        return index

    async def picture(request: web.Request) -> web.FileResponse:
        frame = session.folder.frames[index_in(request)]
        return web.FileResponse(session.folder.picture_path(frame))

    async def prepare(request: web.Request) -> web.Response:
        await asyncio.to_thread(session.editor.prepare, index_in(request))
        return web.json_response({})

    async def edit(request: web.Request) -> web.Response:
        asked = Edit.model_validate_json(await request.read())
        return await reply(lambda: session.edit(asked))

    app = create_app("label.html")
    app.router.add_get(r"/frames/{index:\d{1,6}}", picture)
    app.router.add_post(r"/frames/{index:\d{1,6}}/prepare", prepare)
    app.router.add_post("/edit", edit)
    for path, work in {
        "/state": lambda: None,
        "/more": lambda: session.more_frames(_MORE_FRAMES),
        "/train": session.train,
        "/stop": session.stop,
        "/finish": session.finished.set,
    }.items():

        async def handler(_: web.Request, work: Callable[[], object] = work) -> web.Response:
            return await reply(work)

        app.router.add_post(path, handler)
    return app


def _state(session: Session) -> Json:
    folder, status = session.folder, session.status
    frames = list(folder.frames)
    kinds = {label.kind for frame in frames for label in frame.labels} - {GAUZE, UNTYPED}
    return {
        "frames": [_frame(frame, folder.picture_path(frame)) for frame in frames],
        "types": sorted(kinds.union(session.job.perceiver.model.instrument_types)),
        "can": {direction: bool(steps) for direction, steps in session.editor.history.items()},
        "labelsFolder": printable(str(folder.path)),
        "modelFolder": printable(str(session.next_model)),
        "minFrames": MIN_FRAMES,
        "seconds": session.job.seconds,
        "stage": status.stage,
        "progress": status.progress,
        "error": status.error,
        "outcome": status.outcome and _outcome(status.outcome, tuple(f.name for f in frames)),
    }


def _frame(frame: Frame, picture: Path) -> Json:
    labels = [_label(label, picture) for label in frame.labels]
    return {"name": frame.name, "size": frame.size, "isEmpty": frame.is_empty, "labels": labels}


@lru_cache(1024)
def _label(label: Label, picture: Path) -> Json:
    """Without a clicked tip, it has the one that training will read off the outline."""
    mask, tip = label.outline.mask(), label.tip
    if tip is None and label.kind != GAUZE:
        read = read_outline(mask, distance_to_edge(view_mask(read_picture(picture)))).tip
        tip = None if read is None else tuple(read.tolist())
    return {
        "isGauze": label.kind == GAUZE,
        "type": "" if label.kind in (GAUZE, UNTYPED) else label.kind,
        "path": _svg_path(mask),
        "clicks": label.clicks,
        "tip": tip,
        "tipIsSet": label.tip is not None,
    }


@lru_cache(1)
def _outcome(outcome: Outcome, names: tuple[str, ...]) -> Json:
    frames = [
        {
            "index": names.index(str(Path(frame.record.row.image).relative_to(IMAGES_FOLDER))),
            "before": _found(frame.before),
            "after": _found(frame.after),
            "metrics": list(map(asdict, frame.metrics)),
        }
        for frame in outcome.comparison.frames
    ]
    return {
        "isBetter": outcome.comparison.is_better,
        "verdict": outcome.verdict,
        "method": outcome.method,
        "metrics": list(map(asdict, outcome.comparison.metrics)),
        "frames": frames,
        "folder": printable(str(outcome.folder)),
        "launchLines": outcome.launch_lines,
    }


def _found(result: FrameResult) -> list[Json]:
    """A model's findings, in the form of labels."""
    tools: list[Json] = [
        {"path": _svg_path(result.instrument_mask == tool.label), "tip": tool.tip, "tipIsSet": True}
        for tool in result.instruments
    ]
    return [*tools, {"path": _svg_path(result.gauze_mask > 0), "isGauze": True}]


def _svg_path(mask: Mask) -> str:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(contour, 0.7, True).ravel() + 0.5 for contour in contours)
    return "".join(f"M{' '.join(map(str, points.tolist()))}Z" for points in polygons)
