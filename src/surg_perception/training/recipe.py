"""Everything that decides what a training run gives."""

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field

from surg_perception.errors import UserError, one_line
from surg_perception.model.bundle import Architecture, Thresholds
from surg_perception.settings import Settings

_Chance = Annotated[float, Field(ge=0, le=1)]


class Augmentation(Settings):
    """The share of samples that get each treatment."""

    composites: bool = True  # False leaves only the camera's effects, turns and zooms
    camera_effects: _Chance = 0.85
    pasted_instruments: _Chance = 0.35
    pasted_types: _Chance = 0.5  # of those: from a teacher's outline in a box, each type as often
    pasted_gauze: _Chance = 0.17
    pasted_tissue: _Chance = 0.15
    rendered_instruments: _Chance = 0.06
    rendered_gauze: _Chance = 0.1
    rendered_smoke: _Chance = 0.22
    rendered_tissue: _Chance = 0.04
    unusable_views: _Chance = 0.03


class Recipe(Settings):
    architecture: Architecture = Architecture()
    pretrained: bool = True
    steps: int = Field(8000, ge=1)
    batch_size: int = Field(16, ge=2)  # for each process
    learning_rate: float = Field(2e-3, gt=0)
    new_head_rate: float = Field(1, gt=0)  # times that, for a head that gains classes
    weight_decay: float = Field(0.05, ge=0)
    keep_statistics: bool = False  # of batch normalisation; a few frames would skew them
    frozen: tuple[str, ...] = ()  # layers, by name, that stay as they start: it saves time
    seed: int = Field(0, ge=0)
    augmentation: Augmentation = Augmentation()
    coarse_sources: tuple[str, ...] = ()  # their instrument outlines are trusted less
    clear_sources: tuple[str, ...] = ()  # no smoke or gauze, where the manifest does not say
    # Smoke comes and goes, so this share of an unlabelled case, the least hazy, is taken as clear.
    presumed_clear: _Chance = 0.6
    teacher_labels_smoke: bool = True
    scene_from_parts: bool = False  # train the scene head on the manifest's `parts`
    leave_out: tuple[str, ...] = ()  # sources or cases
    thresholds: Thresholds = Thresholds()


def load_recipe(path: Path | None, **overrides: object) -> Recipe:
    """The file's recipe, or the default one, with the overrides that are not None."""
    try:
        fields = Recipe.model_validate(yaml.safe_load(path.read_bytes()) or {} if path else {})
        given = {name: value for name, value in overrides.items() if value is not None}
        return Recipe.model_validate(fields.model_dump() | given)
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"recipe {path or 'options'}: {one_line(error)}") from error
