"""Commands that make, judge and compile models."""

import os
from pathlib import Path
from typing import Annotated

import typer

from surg_perception.cli.options import (
    BackendOption,
    ModelOption,
    OutOption,
    WorkspaceOption,
    needs_extra,
    note,
    open_perceiver,
)
from surg_perception.datasets.manifest import Record, Split
from surg_perception.errors import UserError
from surg_perception.files import require_empty_folder, write_picture
from surg_perception.installation import config_folder
from surg_perception.model.backends import open_backend
from surg_perception.model.bundle import load_bundle
from surg_perception.parameters.perception import Workspace

DatasetArgument = Annotated[Path, typer.Argument(help="A dataset's folder: see docs/datasets.md.")]
RecipeOption = Annotated[
    str | None, typer.Option(help="A YAML file, or the name of one in config/recipes.")
]
CacheOption = Annotated[
    Path | None, typer.Option(help="Keeps the slow network's features.", show_default="OUT/cache")
]


def _recipe_path(name: str | None) -> Path | None:
    named = {path.stem: path for path in (config_folder() / "recipes").glob("*.yaml")}
    return named.get(name, Path(name)) if name else None


def _read_dataset(folder: Path) -> list[Record]:
    with needs_extra("evaluate"):
        from surg_perception.datasets.layouts import read_dataset
        from surg_perception.datasets.summary import refuse_copies
    records = read_dataset(folder)
    refuse_copies(records)
    return records


def _holds_frames(folder: Path) -> bool:
    marks = "frames.csv", "data.yaml", "images", "*/images", "annotations"
    return any(any(folder.glob(mark)) for mark in marks)


def _listed(values: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {value:.3f}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
        if isinstance(value, int | float)
    )


def _summarise(records: list[Record], out: Path, workspace: Workspace | None, redraw: bool) -> None:
    """The pictures go beside the bundle, not in it: bundles get shared."""
    from surg_perception.datasets.summary import contact_sheet, describe

    note(describe(records))
    sheet = out.resolve().with_name(f"{out.resolve().name}-samples.jpg")
    if redraw or not sheet.exists():
        write_picture(
            sheet, contact_sheet(records, open_perceiver(None, "cpu", workspace=workspace))
        )
        note(f"look at {sheet}")


def train(
    dataset: DatasetArgument,
    out: OutOption,
    recipe: RecipeOption = None,
    start_from: Annotated[
        str | None, typer.Option(help="A bundle to fine-tune, or `shipped`.")
    ] = None,
    teacher: Annotated[
        Path | None, typer.Option(help="A bundle that labels what is unknown.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(help="A source or case; may repeat.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=0, help="Processes that make samples.")] = None,
    workspace: WorkspaceOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only summarise the dataset.")] = False,
) -> None:
    """Train a model on the train split. The same command resumes a run that was cut short."""
    from surg_perception.training.recipe import load_recipe

    start = (
        load_bundle(None if start_from == "shipped" else Path(start_from)) if start_from else None
    )
    settings = load_recipe(
        _recipe_path(recipe or ("fine-tune" if start else None)),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        leave_out=leave_out or None,
    )
    records = _read_dataset(dataset)
    if records and os.environ.get("RANK", "0") == "0":
        _summarise(records, out, workspace, redraw=dry_run)
    if dry_run:
        return
    with needs_extra("train"):
        import onnxscript  # noqa: F401 (the export needs it, hours from now)

        from surg_perception.training import trainer
    with needs_extra("references"):
        trainer.train(
            records, settings, out, load_bundle(teacher) if teacher else None, workers, start
        )


def outline(
    dataset: DatasetArgument,
    out: OutOption,
    clicks: Annotated[
        Path | None, typer.Option(help="A CSV file of points on instruments: docs/training.md.")
    ] = None,
    screened: Annotated[
        Path | None, typer.Option(help="A CSV file of smoke grades, and frames without gauze.")
    ] = None,
    model: ModelOption = None,
    cache: CacheOption = None,
) -> None:
    """Turn the train split's boxes and clicks into masks with SAM 2.1, as a new dataset."""
    with needs_extra("teach"):
        from surg_perception.training.folder import resumable
        from surg_perception.training.plan import training_records
        from surg_perception.training.recipe import Recipe
        from surg_perception.training.teaching.clicks import read_clicks
        from surg_perception.training.teaching.outlining import outline_dataset
        from surg_perception.training.teaching.sam import Sam
        from surg_perception.training.teaching.screening import with_screening

    everything, bundle = _read_dataset(dataset), load_bundle(model)
    points = read_clicks(clicks, everything) if clicks else {}
    if screened:
        everything = with_screening(everything, screened)
    records = training_records(everything, Recipe())
    with resumable(out, "outline"):
        outline_dataset(records, points, bundle, Sam(cache or out / "cache"), out)
    print(f"wrote model-labelled masks to {out}; look at {out / 'added-*.png'}")


def teach(
    dataset: DatasetArgument,
    out: OutOption,
    recipe: RecipeOption = None,
    model: ModelOption = None,
    cache: CacheOption = None,
) -> None:
    """Make a teacher from a model and DINOv2, and label what the train split leaves unknown."""
    with needs_extra("train"):
        import onnxscript  # noqa: F401 (the export needs it, minutes from now)

        from surg_perception.training.recipe import load_recipe
        from surg_perception.training.teaching import run

    settings = load_recipe(_recipe_path(recipe))
    run.teach(_read_dataset(dataset), load_bundle(model), settings, cache or out / "cache", out)
    labels = out / run.LABELS_FOLDER
    print(f"wrote {out / run.TEACHER_FOLDER} and {labels}; look at {labels / 'added-*.png'}")


def correct(
    dataset: DatasetArgument,
    corrections: Annotated[
        Path, typer.Argument(help="A CSV file of polygons: docs/training.md.", show_default=False)
    ],
    out: OutOption,
) -> None:
    """Mend a dataset's instrument masks with polygons, as a new dataset."""
    with needs_extra("train"):
        from surg_perception.training.folder import resumable
        from surg_perception.training.teaching.correcting import correct_dataset, read_corrections

    records = _read_dataset(dataset)
    polygons = read_corrections(corrections, records)
    with resumable(out, "correct"):
        correct_dataset(records, polygons, out)
    print(f"corrected {len(polygons)} frames, in {out}; look at {out / 'added-instruments.png'}")


def evaluate(
    dataset: DatasetArgument,
    out: OutOption,
    split: Annotated[Split, typer.Option(help="Which frames.")] = "test",
    robustness: Annotated[bool, typer.Option(help="Also under shifts; ten times as slow.")] = True,
    condition: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FOLDER", help="A like model that left sources out; may repeat."),
    ] = None,
    tracks: Annotated[
        Path | None,
        typer.Option(
            help="Labelled tips and identities for the clips.", show_default="DATASET/tracks.csv"
        ),
    ] = None,
    model: ModelOption = None,
    backend: BackendOption = "auto",
    workspace: WorkspaceOption = None,
) -> None:
    """Write a model's metrics on a dataset, as metrics.json and a page."""
    with needs_extra("evaluate"):
        from surg_perception.evaluation import evaluate as evaluation
        from surg_perception.evaluation.clips import CLIPS_FILE, read_clips

    require_empty_folder(out)
    clips = read_clips(dataset, split, tracks)
    only_clips = (dataset / CLIPS_FILE).exists() and not _holds_frames(dataset)
    everything = [] if only_clips else _read_dataset(dataset)
    records = [record for record in everything if record.row.split == split]
    if not records and not clips:
        splits = {r.row.split for r in everything} | {c.row.split for c in read_clips(dataset)}
        present = " or ".join(sorted(splits))
        raise UserError(
            f"{dataset} has no {split} split" + f"; give --split {present}" * bool(present)
        )
    others = {}
    for name, _, folder in (text.partition("=") for text in condition or ()):
        if not folder:
            raise UserError(f"--condition takes NAME=FOLDER, not {name!r}")
        others[name] = open_perceiver(Path(folder), backend, workspace=workspace)
    perceiver = open_perceiver(model, backend, workspace=workspace)
    metrics = evaluation.evaluate(records, clips, split, perceiver, others, robustness, out)
    for table, groups in metrics["tables"].items():
        values = {name: metric["value"] for name, metric in groups["all"]["figures"].items()}
        print(f"{table} ({groups['all']['frames']} frames): {_listed(values)}")
    for task, scores in metrics["clips"].items():
        print(f"{task} ({len(scores['clips'])} clips): {_listed(scores['all'])}")
    print(f"wrote {out / 'metrics.json'} and {out / 'index.html'}")


def compile_engine(model: ModelOption = None) -> None:
    """Build and cache the TensorRT engine, so that the nodes start at once."""
    bundle = load_bundle(model)
    open_backend(bundle, "tensorrt")
    from surg_perception.model.backends.tensorrt import cached_engine_path

    print(f"engine ready: {cached_engine_path(bundle)}")
