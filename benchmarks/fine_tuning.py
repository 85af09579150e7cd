"""What fine-tuning on a source gains there, and what it costs on the others."""

from dataclasses import replace
from pathlib import Path

import typer
from accuracy import headlines, trained
from common import report

from surg_perception.cli.options import ModelOption, OutOption
from surg_perception.datasets.layouts import read_dataset
from surg_perception.datasets.manifest import FrameRow, Record, Split
from surg_perception.installation import config_folder
from surg_perception.model.bundle import load_bundle
from surg_perception.training.recipe import load_recipe

FINE_TUNE = config_folder() / "recipes/fine-tune.yaml"
LABELLED_FRAMES = 20
INSTRUMENT_COLUMNS = ("instruments", "instruments_kind", "instruments_by")


def keeping(record: Record, *labels: str) -> Record:
    kept = record.row.model_dump(include={"image", "source", "case", "split", *labels})
    return replace(record, row=FrameRow(**kept), boxes=[], tips=[])


def main(
    dataset: Path,
    source: str,
    out: OutOption,
    model: ModelOption = None,
    recipe: Path = FINE_TUNE,
    split: Split = "test",
) -> None:
    records, start = read_dataset(dataset), load_bundle(model)
    own = [r for r in records if (r.row.split, r.row.source) == ("train", source)]
    few = [own[index * len(own) // LABELLED_FRAMES] for index in range(LABELLED_FRAMES)]
    lessons = {
        "instrument-masks": [keeping(record, *INSTRUMENT_COLUMNS) for record in few],
        "unlabelled": [keeping(record) for record in own],
    }
    models = {"start": start.folder} | {
        name: trained(frames, load_recipe(recipe), out / name, start)
        for name, frames in lessons.items()
    }
    scored = [record for record in records if record.row.split == split]
    groups = {
        source: [record for record in scored if record.row.source == source],
        "the other sources": [record for record in scored if record.row.source != source],
    }
    tables = {
        group: [{"model": name} | headlines(frames, folder) for name, folder in models.items()]
        for group, frames in groups.items()
    }
    report(tables, out / f"fine_tuning-{split}.json")


if __name__ == "__main__":
    typer.run(main)
