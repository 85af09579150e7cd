"""What a run learns from, and what the model that it makes will know."""

from collections.abc import Sequence

from surg_perception.datasets.manifest import NOT_AN_INSTRUMENT, Record
from surg_perception.errors import UserError
from surg_perception.instruments.instrument import UNKNOWN_TYPE
from surg_perception.model.bundle import Architecture, Bundle, Description, Method
from surg_perception.parameters.perception import Task
from surg_perception.training.instrument_labels import KEY_POINT_TYPE
from surg_perception.training.recipe import Recipe

_TYPES = (
    *("grasper", "bipolar", "hook", "scissors", "clipper", "irrigator"),
    KEY_POINT_TYPE,
    UNKNOWN_TYPE,
)
_ONLY_TASK: dict[Method, Task] = {
    "cells": "gauze",
    "retinanet": "gauze",
    "maskrcnn": "instruments",
    "classifier": "smoke",
}
_TASKS: tuple[Task, ...] = ("gauze", "instruments", "smoke", "scene")


def _labels(record: Record, task: Task, recipe: Recipe) -> bool:
    if task == "scene":
        return bool(record.row.scene or (recipe.scene_from_parts and record.row.parts))
    return getattr(record.row, task) is not None


def plan_run(
    dataset: Sequence[Record],
    recipe: Recipe,
    name: str,
    teacher: Bundle | None,
    start: Bundle | None,
) -> tuple[list[Record], Description]:
    records = training_records(dataset, recipe)
    parents = [bundle.description for bundle in (start, teacher) if bundle]
    if start and start.description.architecture.expert:
        raise UserError(f"{start.folder} was made by `adapt`; start from the model that it adapted")
    architecture = _architecture(recipe, start)
    # A head that saw only rendered examples must not be published as if it worked.
    tasks = {task for task in _TASKS if any(_labels(record, task, recipe) for record in records)}
    tasks = tasks.union(*(parent.tasks for parent in parents))
    if architecture.method != "ours":
        tasks &= {_ONLY_TASK.get(architecture.method, "scene" if "scene" in tasks else "gauze")}
        if architecture.method != "classifier" or not teacher:
            records = [r for r in records if any(_labels(r, task, recipe) for task in tasks)]
    if not tasks:
        raise UserError("the train split has no labels that this recipe can learn from")

    known = parents[0].instrument_types if parents else _TYPES
    named = {box.type for record in records for box in record.boxes} - {*known, NOT_AN_INSTRUMENT}
    scenes = {record.scene_classes for record in records if _labels(record, "scene", recipe)}
    scenes |= {parent.scene_classes for parent in parents if parent.scene_classes}
    if len(scenes) > 1:
        raise UserError("the frames and the models to learn from differ in their scene classes")
    theirs = {(p.architecture.input_size, p.instrument_types) for p in parents}
    if theirs - {(architecture.input_size, known)}:
        raise UserError("the teacher must have the student's input size and instrument types")
    sources = {record.row.source for record in records}
    thresholds_given = "thresholds" in recipe.model_fields_set
    return records, Description(
        name=name,
        architecture=architecture,
        instrument_types=(*known, *sorted(named)),
        tasks=tuple(sorted(tasks)),
        scene_classes=scenes.pop() if "scene" in tasks else (),
        thresholds=parents[0].thresholds if start and not thresholds_given else recipe.thresholds,
        training_sources=tuple(sorted(sources.union(*(p.training_sources for p in parents)))),
    )


def _architecture(recipe: Recipe, start: Bundle | None) -> Architecture:
    wanted = recipe.architecture
    if not start:
        if wanted.pruned:
            raise UserError("this recipe prunes a trained model: name one with --start-from")
        return wanted
    given = start.description.architecture
    if "architecture" not in recipe.model_fields_set:
        return given
    if wanted.pruned and given.pruned and not wanted.pruned.is_within(given.pruned):
        raise UserError(
            f"what {start.description.name} has lost cannot grow back; it has {given.pruned}"
        )
    return wanted.model_copy(update={"pruned": wanted.pruned or given.pruned})


def training_records(dataset: Sequence[Record], recipe: Recipe) -> list[Record]:
    names = {name for record in dataset for name in (record.row.source, record.row.case)}
    if unknown := set(recipe.leave_out) - names:
        raise UserError(f"cannot leave out {', '.join(sorted(unknown))}: no such source or case")
    records = [
        record
        for record in dataset
        if record.row.split == "train"
        and not {record.row.source, record.row.case} & {*recipe.leave_out}
    ]
    if not records:
        raise UserError("the dataset has no frames in the train split")
    return records
