"""A model that is adapted to one rig: the starting model, unchanged, beside an expert.

The expert is a second decoder on the same frozen encoder. It answers only for the heads that it was
taught, and only on frames that resemble its rig, so adapting loses nothing elsewhere (as in Aljundi
et al. 2017, "Expert Gate").
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from surg_perception.model.bundle import Description
from surg_perception.model.network import Heads, Network
from surg_perception.model.outputs import GAUZE_CHANNEL, INSTRUMENT_CHANNEL

_GATE_LEVEL = -2  # stride 16: finer levels follow the lighting, and the coarsest the tools
_FADE = 0.1  # of the radius; beyond it, the expert's say falls to nothing
_ABSENT_LOGIT = -20.0  # the starting model's logit for a type that it does not know


class Gate(nn.Module):
    """Tells the rig from other scenes, by the mean of each of the encoder's channels."""

    scale: Tensor  # of each channel, such that a distance of 1 is the edge of the rig
    prototypes: Tensor  # scaled means of frames of the rig

    def __init__(self, channels: int, prototypes: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels))
        self.register_buffer("prototypes", torch.zeros(prototypes, channels))

    @staticmethod
    def features(encoded: list[Tensor]) -> Tensor:
        return encoded[_GATE_LEVEL]

    def forward(self, encoded: list[Tensor]) -> Tensor:
        """(batch,): 1 on the rig, and 0 away from it."""
        means = self.features(encoded).mean((2, 3)) * self.scale
        # Clamped, so that the squares cannot overflow in FP16.
        offsets = (means[:, None] - self.prototypes).clamp(-100, 100)
        distance = offsets.square().mean(2).amin(1).sqrt()
        return ((1 + _FADE - distance) / _FADE).clamp(0, 1)


class AdaptedNetwork(nn.Module):
    """Takes and gives what `Network` does."""

    view_offset: Tensor  # added on the rig, where the starting model calls usable frames unusable

    def __init__(self, description: Description) -> None:
        super().__init__()
        architecture, scene_classes = description.architecture, len(description.scene_classes)
        assert architecture.expert is not None
        self.taught = architecture.expert.heads
        self.base = Network(architecture, architecture.expert.base_types, scene_classes)
        self.expert = Network(architecture, len(description.instrument_types), scene_classes)
        del self.expert.encoder
        encoder: Any = self.base.encoder
        channels = encoder.feature_info.channels()[_GATE_LEVEL]
        self.gate = Gate(channels, architecture.expert.prototypes)
        self.register_buffer("view_offset", torch.zeros(4))

    def forward(self, images: Tensor) -> Heads:
        encoded = self.base.encode(images)
        return self.mix(self.base.decode(encoded), self.expert.decode(encoded), self.gate(encoded))

    def mix(self, base: Heads, expert: Heads, on_rig: Tensor) -> Heads:
        def choose(head: str, before: Tensor, after: Tensor) -> Tensor:
            if head not in self.taught:
                return before
            weight = on_rig[:, None, None, None]
            return before * (1 - weight) + after * weight

        masks, taught_masks = list(base.masks.split(1, 1)), expert.masks.split(1, 1)
        for head, channel in (("instruments", INSTRUMENT_CHANNEL), ("gauze", GAUZE_CHANNEL)):
            masks[channel] = choose(head, masks[channel], taught_masks[channel])
        types = base.types
        if new_types := expert.types.shape[1] - types.shape[1]:
            types = functional.pad(types, (0, 0, 0, 0, 0, new_types), value=_ABSENT_LOGIT)
        return base._replace(
            masks=torch.cat(masks, 1),
            tips=choose("instruments", base.tips, expert.tips),
            embedding=choose("instruments", base.embedding, expert.embedding),
            types=choose("types", types, expert.types),
            view=base.view + on_rig[:, None] * self.view_offset,
        )
