"""A model on disk: a folder with its description, its weights in two forms, and its card."""

import hashlib
import json
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from surg_perception.errors import UserError, one_line
from surg_perception.parameters.perception import Task
from surg_perception.settings import Settings

FORMAT_VERSION = 4
SHIPPED = Path(__file__).parent / "shipped"
DESCRIPTION_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
ONNX_FILE = "network.onnx"
CARD_FILE = "MODEL_CARD.md"

_Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
_Share = Annotated[float, Field(gt=0, lt=1)]
# A bare timm name: with a prefix such as "hf-hub:", loading a bundle would reach the network.
_TimmName = Annotated[str, Field(pattern=r"^[\w.]+$")]
Method = Literal[
    "ours",
    "unet",
    "deeplabv3plus",
    "upernet",
    "hrnetv2",
    "cells",
    "classifier",
    "maskrcnn",
    "retinanet",
]


class Expert(Settings):
    """What `adapt` adds to a model: see expert.py."""

    heads: tuple[Literal["instruments", "gauze", "types"], ...]  # those that it answers for
    base_types: int = Field(ge=1)  # how many of the instrument types the starting model knew
    prototypes: int = Field(ge=1, le=1000)


class Pruning(Settings):
    """What is left of a pruned network. Blocks are the encoder's inverted residual ones, from 0."""

    inner_channels: tuple[Annotated[int, Field(ge=1)], ...]  # of each block
    gated_blocks: tuple[int, ...]  # those that keep their squeeze-and-excitation
    attention_layers: Literal[1, 2] = 2

    def is_within(self, other: "Pruning") -> bool:
        return (
            len(self.inner_channels) == len(other.inner_channels)
            and all(map(operator.le, self.inner_channels, other.inner_channels))
            and set(self.gated_blocks) <= set(other.gated_blocks)
            and self.attention_layers <= other.attention_layers
        )


class Architecture(Settings):
    method: Method = "ours"  # the others are the papers'
    encoder: _TimmName = "mobilenetv3_large_100.ra_in1k"
    pruned: Pruning | None = None
    foundation: _TimmName | None = None  # a vision transformer that is trained with the rest
    probe: _TimmName | None = None  # a frozen one, whose heads vote with the network's
    refined: bool = True  # the decoder has residual branches
    input_size: tuple[_Side, _Side] = (352, 256)
    expert: Expert | None = None

    @property
    def is_detector(self) -> bool:
        """These have no ONNX form."""
        return self.method in ("maskrcnn", "retinanet")


class Thresholds(Settings):
    """Areas are shares of the field of view; the rest are probabilities."""

    instrument_score: _Share = 0.7
    instrument_area: _Share = 0.002
    tip: _Share = 0.1
    type: _Share = 0.5
    gauze_score: _Share = 0.8
    gauze_area: _Share = 0.002
    smoke: _Share = 0.5  # the network's answer that is published as a probability of one half
    unusable_view: _Share = 0.7


class Description(Settings):
    format_version: int = FORMAT_VERSION
    name: str
    architecture: Architecture
    instrument_types: tuple[str, ...] = Field(min_length=1)
    tasks: tuple[Task, ...] = ("gauze", "instruments", "smoke")
    scene_classes: tuple[str, ...] = Field((), max_length=255)
    thresholds: Thresholds = Thresholds()
    training_sources: tuple[str, ...] = ()
    sha256: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    description: Description

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX_FILE


def checksums(folder: Path, architecture: Architecture) -> dict[str, str]:
    return {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in ([WEIGHTS_FILE] if architecture.is_detector else [WEIGHTS_FILE, ONNX_FILE])
    }


def _from_version_1(description: Description) -> Description:
    """Version 1 had no residual branches, and no key that says so."""
    architecture = description.architecture.model_copy(update={"refined": False})
    return description.model_copy(update={"architecture": architecture})


def load_bundle(folder: Path | None = None) -> Bundle:
    """Open and verify a bundle; the shipped one by default."""
    folder = (folder or SHIPPED).expanduser()
    try:
        fields = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if version not in range(1, FORMAT_VERSION + 1):
            raise UserError(
                f"model {folder} has format version {version}; "
                f"this release reads 1 to {FORMAT_VERSION}"
            )
        description = Description.model_validate(fields | {"format_version": FORMAT_VERSION})
        if version == 1:
            description = _from_version_1(description)
        found = checksums(folder, description.architecture)
    except OSError as error:
        raise UserError(f"model {folder}: {one_line(error)}") from error
    except ValueError as error:
        raise UserError(f"model {folder}: {DESCRIPTION_FILE}: {one_line(error)}") from error
    for name, checksum in found.items():
        if description.sha256.get(name) != checksum:
            raise UserError(f"model {folder} is damaged: {name} does not match its checksum")
    return Bundle(folder, description)
