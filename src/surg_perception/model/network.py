"""One encoder and one decoder, with heads for gauze, instruments, tips, smoke and the view."""

from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from surg_perception.model.bundle import Architecture
from surg_perception.model.outputs import VIEW_CLASSES

_EMBEDDING_SIZE = 6
_WIDTHS = (24, 48, 64, 96)  # at strides 4, 8, 16 and 32


class Heads(NamedTuple):
    """`Outputs`, as tensors with a batch dimension."""

    masks: Tensor
    tips: Tensor
    embedding: Tensor
    types: Tensor
    smoke: Tensor
    view: Tensor


def _convolution(inputs: int, outputs: int, kernel: int, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _doubled(features: Tensor) -> Tensor:
    # Autocast would widen the largest tensors to float32. An export is kept free of the switch.
    device = features.device.type
    with (
        torch.autocast(device, enabled=False)
        if torch.is_autocast_enabled(device)
        else nullcontext()
    ):
        return functional.interpolate(features, scale_factor=2.0, mode="bilinear")


def _positions(channels: int, width: int, height: int) -> nn.Parameter:
    """A learnt offset for each cell, which starts as ramps in random directions."""
    rows, columns = torch.meshgrid(
        torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij"
    )
    ramps = torch.randn(channels, 2) @ torch.stack([columns, rows]).flatten(1)
    return nn.Parameter(0.5 * ramps.reshape(1, channels, height, width))


class _Attention(nn.Module):
    """Lets the ends of a shaft, a picture's width apart, agree that they are one instrument."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = 3
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        split = self.attend(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = split[0], split[1], split[2]
        weights = (query * query.shape[-1] ** -0.5 @ key.transpose(2, 3)).softmax(-1)
        tokens = tokens + self.merge((weights @ value).transpose(1, 2).flatten(2))
        mixed: Tensor = tokens + self.mix(tokens)
        return mixed


class _Foundation(nn.Module):
    """A vision transformer beside the encoder: too slow to ship, and a better teacher."""

    def __init__(self, name: str, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        self.size = tuple(side // 12 * 14 for side in architecture.input_size[::-1])
        transformer: Any = timm.create_model(
            name, pretrained=pretrained, img_size=self.size, num_classes=0, drop_path_rate=0.1
        )
        self.transformer = transformer
        self.project = _convolution(3 * transformer.embed_dim, 256, 1)

    def forward(self, images: Tensor) -> Tensor:
        layers = self.transformer.forward_intermediates(
            functional.interpolate(images, self.size, mode="bilinear"),
            indices=[-7, -4, -1],
            norm=True,
            intermediates_only=True,
        )
        features: Tensor = self.project(torch.cat(layers, 1))
        return features


class Network(nn.Module):
    """Takes RGB pictures (batch, 3, height, width) with values from 0 to 255."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        architecture: Architecture,
        types: int,
        scene_classes: int = 0,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        encoder: Any = timm.create_model(
            architecture.encoder,
            pretrained=pretrained,
            features_only=True,
            out_indices=(1, 2, 3, 4),
        )
        self.encoder = encoder
        statistics = encoder.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(statistics["mean"]).view(1, 3, 1, 1))
        self.register_buffer("scale", 1 / 255 / torch.tensor(statistics["std"]).view(1, 3, 1, 1))
        channels = encoder.feature_info.channels()
        widths = _WIDTHS
        self.foundation = None
        if architecture.foundation:
            self.foundation = _Foundation(architecture.foundation, architecture, pretrained)
            channels = [channels[0], *(count + 256 for count in channels[1:])]
            widths = (48, 96, 128, 192)
        fine, middle, coarse, deep = widths
        width, height = architecture.input_size

        self.laterals = nn.ModuleList(
            _convolution(count, lateral, 1) for count, lateral in zip(channels, widths, strict=True)
        )
        self.positions = _positions(deep, width // 32, height // 32)
        self.context = nn.Sequential(_Attention(deep), _Attention(deep), nn.LayerNorm(deep))
        self.narrow = nn.ModuleList(
            nn.Conv2d(wider, narrower, 1) for narrower, wider in pairwise(widths)
        )
        self.blend = nn.ModuleList(
            [
                _convolution(fine, fine, 3),
                _convolution(middle, middle, 3),
                nn.Sequential(_convolution(coarse, coarse, 3), _convolution(coarse, coarse, 3)),
            ]
        )
        self.fine_head = nn.Conv2d(fine, 8 + 1 + _EMBEDDING_SIZE, 1)
        self.embedding_head = nn.Conv2d(middle, _EMBEDDING_SIZE, 1)
        self.type_head = nn.Conv2d(coarse, types, 1)
        self.scene_head = nn.Sequential(
            nn.Linear(sum(widths), 128), nn.ReLU(), nn.Linear(128, 2 + len(VIEW_CLASSES))
        )
        self.segment_head = None
        if scene_classes:
            self.segment_head = nn.Sequential(
                _convolution(fine + middle, 64, 3), nn.Conv2d(64, scene_classes, 1)
            )
        with torch.no_grad():  # most of a picture is tissue
            assert self.fine_head.bias is not None
            self.fine_head.bias[:8] = -2.5
            self.fine_head.bias[8] = -5.0

    def forward(self, images: Tensor) -> Heads:
        images = (images - self.mean) * self.scale
        levels = self.encoder(images)
        if self.foundation is not None:
            extra = self.foundation(images)
            for index in (1, 2, 3):
                resized = functional.interpolate(extra, levels[index].shape[2:], mode="bilinear")
                levels[index] = torch.cat([levels[index], resized.to(extra.dtype)], 1)
        levels = [lateral(level) for lateral, level in zip(self.laterals, levels, strict=True)]
        tokens = self.context((levels[3] + self.positions).flatten(2).transpose(1, 2))
        levels[3] = tokens.transpose(1, 2).reshape(levels[3].shape)
        # Smoke shows in fine contrast as much as in what the scene is, so every level votes.
        scene = self.scene_head(torch.cat([level.mean((2, 3)) for level in levels], 1))
        for index in (2, 1, 0):
            from_above = _doubled(self.narrow[index](levels[index + 1]))
            levels[index] = self.blend[index](levels[index] + from_above)
        fine = self.fine_head(levels[0])
        masks = functional.pixel_shuffle(fine[:, :8], 2)
        if self.segment_head is not None:
            classes = self.segment_head(torch.cat([levels[0], _doubled(levels[1])], 1))
            masks = torch.cat([masks, _doubled(classes)], 1)
        return Heads(
            masks=masks,
            tips=fine[:, 8:9],
            embedding=fine[:, 9:] + _doubled(self.embedding_head(levels[1])),
            types=_doubled(_doubled(self.type_head(levels[2]))),
            smoke=scene[:, :2],
            view=scene[:, 2:],
        )
