"""Commands that work on files, without ROS."""

from pathlib import Path
from typing import Annotated

import typer

from surg_perception.cli.options import BackendOption, ModelOption, OutOption, note, open_pipeline
from surg_perception.errors import UserError
from surg_perception.files import require_empty_folder
from surg_perception.recordings.episodes import describe


def predict(
    pictures: Annotated[list[Path], typer.Argument(help="Pictures, or folders of them.")],
    out: OutOption,
    model: ModelOption = None,
    backend: BackendOption = "auto",
) -> None:
    """Write masks and JSON for unrelated stills."""
    from surg_perception.recordings import predict as stills

    plan = stills.plan_outputs(pictures, out)
    skipped = stills.predict(plan, open_pipeline(model, backend))
    for cause in skipped:
        note(f"skipped {cause}")
    print(f"wrote results for {len(plan) - len(skipped)} of {len(plan)} pictures to {out}")
    raise typer.Exit(1 if skipped else 0)


def replay(
    recording: Annotated[Path, typer.Argument(help="A video, bag or frame folder.")],
    out: OutOption,
    topic: Annotated[str | None, typer.Option(help="The camera's, in a bag with several.")] = None,
    model: ModelOption = None,
    backend: BackendOption = "auto",
) -> None:
    """Put every frame of a recording through the pipeline and the controller."""
    from surg_perception.recordings import replay as replaying
    from surg_perception.recordings.sources import open_recording

    require_empty_folder(out)
    summary = replaying.replay(open_recording(recording, topic), open_pipeline(model, backend), out)
    for cause, count in summary.skipped.most_common(10):
        note(f"skipped {count} frame(s): {cause}")
    if not summary.frames:
        raise UserError(f"{recording} has no frame that can be read")
    print(f"{summary.frames} frames; evacuation: {describe(summary.evacuation.spans)}")
    print(f"wrote {out / 'results.jsonl'} and {out / 'overlay.mp4'}")


def phantom_bag(folder: Annotated[Path, typer.Argument(help="The new bag's folder.")]) -> None:
    """Write a short bag of the phantom, with a puff of smoke."""
    from surg_perception.recordings.phantom_bag import write_phantom_bag

    write_phantom_bag(folder)
    print(f"wrote {folder}")
