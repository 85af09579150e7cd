"""The command that adapts a model to one rig."""

import os
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from tqdm import tqdm
from tqdm.contrib.concurrent import thread_map

from surg_perception.cli.options import (
    OutOption,
    WorkspaceOption,
    needs_extra,
    note,
    open_perceiver,
)
from surg_perception.cli.replaying import CropOption, RightOption, TopicOption
from surg_perception.errors import UserError
from surg_perception.files import printable, require_empty_folder
from surg_perception.installation import config_folder
from surg_perception.model.bundle import load_bundle
from surg_perception.perceiver import Perceiver

if TYPE_CHECKING:
    from surg_perception.adaptation.footage import Footage
    from surg_perception.adaptation.run import Job
    from surg_perception.adaptation.session import Session
    from surg_perception.training.teaching.tools import Outliner

_PREPARED_FRAMES = 10  # before the page opens, so that no click waits for that work
_SAM_SIDE = 768  # jaws need more than 512, and SAM's own 1024 takes twice as long


def adapt(
    out: OutOption,
    recordings: Annotated[
        list[Path] | None, typer.Argument(help="Videos, bags or frame folders of your rig.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A dataset to learn from, in place of the page.")
    ] = None,
    workspace: WorkspaceOption = None,
    frames: Annotated[int, typer.Option(min=3, max=100, help="How many to offer.")] = 10,
    minutes: Annotated[
        float, typer.Option(min=0.01, max=600, help="The longest that it may train.")
    ] = 3.5,
    model: Annotated[
        Path | None, typer.Option(help="The bundle to adapt.", show_default="the shipped model")
    ] = None,
    topic: TopicOption = None,
    right: RightOption = None,
    crop: CropOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's, on loopback.")] = 8781,
) -> None:
    """Label a few frames of your rig in a browser, and get a model that knows that rig."""
    if not recordings and not labels:
        raise UserError("give a recording to label, or --labels DATASET")
    out = out.expanduser().resolve()
    labels_folder = out.with_name(f"{out.name}-labels")
    if labels or not labels_folder.exists():  # a later sitting writes OUT-2
        require_empty_folder(out)
    job = _job(model, workspace, 60 * minutes)
    from surg_perception.adaptation.footage import Footage
    from surg_perception.adaptation.labels import LabelFolder
    from surg_perception.adaptation.session import Session, add_frames
    from surg_perception.training.folder import locked

    workspace = job.perceiver.settings.workspace
    reader = Perceiver(loaded=job.perceiver.loaded, workspace=workspace, crop=crop)
    if labels:
        footage = Footage(recordings, reader, {}, topic, right) if recordings else None
        _adapt_to_dataset(job, labels, footage, out)
        return
    folder = LabelFolder(labels_folder, workspace)
    footage = Footage(recordings or (), reader, folder.cases, topic, right)
    if has_new_frames := bool(footage.new_cases) or not folder.frames:
        footage.to_label(frames, ())  # so that a useless recording is refused before a download
    sam = open_sam()
    with locked(labels_folder):
        if has_new_frames:
            add_frames(folder, footage, frames, footage.new_cases)
        _serve(Session(job, folder, footage, sam, out), port)


def _job(model: Path | None, workspace: str | None, seconds: float) -> "Job":
    start = load_bundle(model)
    with needs_extra("train"):
        import onnxscript  # noqa: F401 (the export needs it, minutes from now)
        import torch

        from surg_perception.adaptation.plan import require_adaptable
        from surg_perception.adaptation.run import Job
        from surg_perception.training.recipe import load_recipe
    require_adaptable(start)
    # PyTorch's own threads wait for each other at every layer, which is ten times slower while a
    # browser has one of two cores. So whole frames and batches are shared out instead.
    torch.set_num_threads(1)
    recipe = load_recipe(config_folder() / "recipes/adapt.yaml")
    return Job(start, open_perceiver(model, "cpu", workspace=workspace), recipe, seconds)


def open_sam() -> "Outliner":
    with needs_extra("teach"):
        from surg_perception.training.teaching.sam import Sam
    note("loading SAM 2.1 (the first time, 150 MB from Hugging Face)")
    return Sam(side=_SAM_SIDE)


def _adapt_to_dataset(job: "Job", labels: Path, footage: "Footage | None", out: Path) -> None:
    from surg_perception.adaptation import run
    from surg_perception.datasets.layouts import read_dataset
    from surg_perception.datasets.summary import refuse_copies

    dataset = read_dataset(labels)
    refuse_copies(dataset)
    others = run.Unlabelled(footage.to_carry(), open_sam()) if footage else None
    shape = "{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining} {desc}"
    with tqdm(total=100, bar_format=shape, mininterval=2, miniters=0) as bar:

        def show(stage: str, progress: float) -> None:
            bar.set_description_str(stage, refresh=stage != bar.desc)
            bar.update(100 * progress - bar.n)

        outcome = run.adapt(job, dataset, others, out, show)
        show("Done", 1)
    print(outcome.report())


def _serve(session: "Session", port: int) -> None:
    from surg_perception.console.labelling import labelling_app
    from surg_perception.console.server import serving
    from surg_perception.model.backends.cpu import thread_count

    bare = [index for index, frame in enumerate(session.folder.frames) if not frame.is_labelled]
    first = bare[:_PREPARED_FRAMES]
    thread_map(
        session.editor.prepare, first, max_workers=thread_count(), desc="preparing", disable=None
    )
    with serving(labelling_app(session), port) as url:
        print(f"label at {url} (Ctrl-C ends it)", flush=True)
        if os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:  # else a text browser would open
            webbrowser.open(url)
        try:
            session.finished.wait()
        except KeyboardInterrupt:
            pass
        finally:
            session.stop()
    print(printable(f"the labels are in {session.folder.path}; the same command opens them again"))
