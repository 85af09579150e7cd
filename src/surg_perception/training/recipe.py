"""Everything that decides what a training run gives."""

from pathlib import Path
from typing import Annotated, Literal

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
    pasted_types: _Chance = 0.6  # of those: ones of a known type, each type as often
    pasted_gauze: _Chance = 0.17
    pasted_tissue: _Chance = 0.15
    rendered_instruments: _Chance = 0.06
    rendered_gauze: _Chance = 0.1
    rendered_smoke: _Chance = 0.22
    rendered_tissue: _Chance = 0.04
    unusable_views: _Chance = 0.025
    benches: _Chance = 0.18  # rendered scenes outside a body, with instruments pasted in
    sutures: _Chance = 0.12  # threads, needles and clips
    consoles: _Chance = 0.08  # menu bars, insets and surrounds
    gauze_close_ups: _Chance = 0.25  # of frames with gauze
    stained_gauze: _Chance = 0.3  # of frames with gauze
    grey: _Chance = 0.1
    pale: _Chance = 0.06
    glare: _Chance = 0.05
    soft_focus: _Chance = 0.03


class ProbeRecipe(Settings):
    """For `teach`."""

    model: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    augmented_views: int = Field(500, ge=0)  # beside one plain view of each frame
    steps: int = Field(700, ge=1)


class Recipe(Settings):
    architecture: Architecture = Architecture()
    pretrained: bool = True
    steps: int = Field(8000, ge=1)
    batch_size: int = Field(16, ge=2)  # for each process
    learning_rate: float = Field(2e-3, gt=0)
    encoder_rate: float = Field(0.4, gt=0)  # times that, for the pretrained encoder
    decay_share: float = Field(1, gt=0, le=1)  # of the steps, at the end, in which it falls to 0
    new_head_rate: float = Field(1, gt=0)  # times that, for a head that gains classes
    weight_decay: float = Field(0.05, ge=0)
    # Layers whose batch normalisation keeps its statistics: a few frames would skew them, and
    # the encoder trains much faster so.
    keep_statistics: bool | Literal["encoder"] = False
    frozen: tuple[
        str, ...
    ] = ()  # layers, by name or pattern, that stay as they start: it saves time
    seed: int = Field(0, ge=0)
    augmentation: Augmentation = Augmentation()
    photos: tuple[str, ...] = ()  # scenes outside a body: see photos.py
    coarse_sources: tuple[str, ...] = ()  # their instrument outlines are trusted less
    clear_sources: tuple[str, ...] = ()  # no smoke or gauze, where the manifest does not say
    bench_sources: tuple[str, ...] = ()  # or cases: `out_of_body`, where the manifest does not say
    ex_vivo_sources: tuple[str, ...] = ()  # `ok` and `out_of_body` are both right
    # For other frames with a mask or smoke, and no `view`. "usable" leaves open whether in a body.
    unlabelled_view: Literal["ok", "usable"] = "usable"
    # Smoke comes and goes, so this share of an unlabelled case, the least hazy, is taken as clear.
    presumed_clear: _Chance = 0.6
    online_teacher: bool = True  # the starting model fills in, at each step, what is unknown
    teacher_labels_smoke: bool = True
    scene_from_parts: bool = False  # train the scene head on the manifest's `parts`
    leave_out: tuple[str, ...] = ()  # sources or cases
    probe: ProbeRecipe = ProbeRecipe()
    thresholds: Thresholds = Thresholds()


def load_recipe(path: Path | None, **overrides: object) -> Recipe:
    """The file's recipe, or the default one, with the overrides that are not None."""
    try:
        given = {name: value for name, value in overrides.items() if value is not None}
        return Recipe.model_validate((_fields(path) if path else {}) | given)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"recipe {path or 'options'}: {one_line(error)}") from error


def _fields(path: Path) -> dict[str, object]:
    """The key `based_on` names another file, whose keys this one's replace."""
    fields = yaml.safe_load(path.read_bytes()) or {}
    if not isinstance(fields, dict):
        raise UserError(f"recipe {path}: expected keys and values")
    base = fields.pop("based_on", None)
    return _fields(path.parent / str(base)) | fields if base else fields
