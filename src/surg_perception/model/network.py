"""One encoder and one decoder, with heads for gauze, instruments, tips, smoke and the view."""

from itertools import pairwise
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from surg_perception.model.bundle import Architecture
from surg_perception.model.layers import Attention, conv_block, position_embedding, upsample, zeroed
from surg_perception.model.narrowing import narrow
from surg_perception.model.outputs import SCENE_CHANNELS, VIEW_CLASSES
from surg_perception.model.probe import Probe

_EMBEDDING_SIZE = 6
_WIDTHS = (24, 48, 64, 96)  # of the decoder, at strides 4, 8, 16 and 32
_FOUNDATION_WIDTHS = (48, 96, 128, 192)
_MASK_LOGITS = 8  # in a stride-4 cell: 2x2 for instruments, and 2x2 for gauze
_FRAME_LOGITS = 2 + len(VIEW_CLASSES)  # smoke's probability and level, and the view


class Heads(NamedTuple):
    """`Outputs`, as tensors with a batch dimension."""

    masks: Tensor
    tips: Tensor
    embedding: Tensor
    types: Tensor
    smoke: Tensor
    view: Tensor


class _Foundation(nn.Module):
    """A vision transformer that is trained beside the encoder, which takes a GPU."""

    def __init__(self, name: str, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        self.size = tuple(side // 12 * 14 for side in architecture.input_size[::-1])
        transformer: Any = timm.create_model(
            name, pretrained=pretrained, img_size=self.size, num_classes=0, drop_path_rate=0.1
        )
        self.transformer = transformer
        self.project = conv_block(3 * transformer.embed_dim, 256, 1)

    def forward(self, images: Tensor) -> Tensor:
        layers = self.transformer.forward_intermediates(
            functional.interpolate(images, self.size, mode="bilinear"),
            indices=[-7, -4, -1],
            norm=True,
            intermediates_only=True,
        )
        features: Tensor = self.project(torch.cat(layers, 1))
        return features


class _Refinement(nn.Module):
    """Residual branches of the decoder. Each starts at zero."""

    type_means: Tensor
    type_spreads: Tensor

    def __init__(self, channels: list[int], widths: tuple[int, ...], types: int) -> None:
        """`channels` are the encoder's, from stride 2."""
        super().__init__()
        fine, middle, coarse, _ = widths
        # Thin shafts and jaws are a pixel or two wide at stride 4.
        self.detail = zeroed(nn.Conv2d(channels[0], fine, 2, stride=2))
        self.levels = nn.ModuleList(
            nn.Sequential(conv_block(width, 32, 3, dilation), zeroed(nn.Conv2d(32, width, 1)))
            for width, dilation in ((middle, 2), (coarse, 3))
        )
        self.types = nn.Sequential(
            conv_block(channels[3] + coarse, 64, 1),
            conv_block(64, 64, 3),
            zeroed(nn.Conv2d(64, coarse, 1)),
        )
        self.frame = nn.Sequential(
            nn.Dropout(0.1),
            nn.Linear(channels[3] + channels[4] + sum(widths[1:]), 128),
            nn.ReLU(),
            zeroed(nn.Linear(128, _FRAME_LOGITS)),
        )
        # Not used to predict: what the type head saw of each type (see training/rehearsal.py).
        self.register_buffer("type_means", torch.zeros(types, coarse))
        self.register_buffer("type_spreads", torch.zeros(types, coarse, coarse))


class Network(nn.Module):
    """Takes RGB pictures (batch, 3, height, width) with values from 0 to 255.

    Attribute names are the keys of stored weights, so they stay: `scene_head` gives smoke and the
    view, and `segment_head` the scene's classes.
    """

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
            out_indices=tuple(range(0 if architecture.refined else 1, 5)),
        )
        if pruned := architecture.pruned:
            narrow(encoder, pruned)
        self.encoder = encoder
        statistics = encoder.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(statistics["mean"]).view(1, 3, 1, 1))
        self.register_buffer("scale", 1 / 255 / torch.tensor(statistics["std"]).view(1, 3, 1, 1))
        channels = encoder.feature_info.channels()
        widths = _WIDTHS
        self.foundation = None
        if architecture.foundation:
            self.foundation = _Foundation(architecture.foundation, architecture, pretrained)
            channels = [*channels[:-3], *(count + 256 for count in channels[-3:])]
            widths = _FOUNDATION_WIDTHS
        fine, middle, coarse, deep = widths
        width, height = architecture.input_size

        self.laterals = nn.ModuleList(
            conv_block(count, lateral, 1)
            for count, lateral in zip(channels[-4:], widths, strict=True)
        )
        self.positions = position_embedding(deep, width // 32, height // 32)
        self.context = nn.Sequential(Attention(deep), Attention(deep), nn.LayerNorm(deep))
        if pruned and pruned.attention_layers == 1:
            self.context[1] = nn.Identity()
        self.narrow = nn.ModuleList(
            nn.Conv2d(wider, narrower, 1) for narrower, wider in pairwise(widths)
        )
        self.blend = nn.ModuleList(
            [
                conv_block(fine, fine, 3),
                conv_block(middle, middle, 3),
                nn.Sequential(conv_block(coarse, coarse, 3), conv_block(coarse, coarse, 3)),
            ]
        )
        self.fine_head = nn.Conv2d(fine, _MASK_LOGITS + 1 + _EMBEDDING_SIZE, 1)
        self.embedding_head = nn.Conv2d(middle, _EMBEDDING_SIZE, 1)
        self.type_head = nn.Conv2d(coarse, types, 1)
        self.scene_head = nn.Sequential(
            nn.Linear(sum(widths), 128), nn.ReLU(), nn.Linear(128, _FRAME_LOGITS)
        )
        self.segment_head = None
        if scene_classes:
            self.segment_head = nn.Sequential(
                conv_block(fine + middle, 64, 3), nn.Conv2d(64, scene_classes, 1)
            )
        self.refinement = _Refinement(channels, widths, types) if architecture.refined else None
        self.probe = None
        if architecture.probe:
            self.probe = Probe(architecture.probe, architecture.input_size, pretrained)
        with torch.no_grad():  # most of a picture is neither mask nor tip
            assert self.fine_head.bias is not None
            self.fine_head.bias[:_MASK_LOGITS] = -2.5
            self.fine_head.bias[_MASK_LOGITS] = -5.0

    def forward(self, images: Tensor) -> Heads:
        normalised = self.normalise(images)
        heads = self.own_heads(normalised)
        if self.probe is None:
            return heads
        return with_votes(
            heads, *self.probe(self.probe.features(normalised), heads.masks.shape[2:])
        )

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) * self.scale

    def own_heads(self, normalised: Tensor) -> Heads:
        """Without the probe's votes."""
        return self.decode(self._encode(normalised))

    def encode(self, images: Tensor) -> list[Tensor]:
        """The encoder's levels, finest first."""
        return self._encode(self.normalise(images))

    def decode(self, encoded: list[Tensor]) -> Heads:
        """Uses neither the encoder nor the picture, so two decoders can share one encoding."""
        levels = [layer(level) for layer, level in zip(self.laterals, encoded[-4:], strict=True)]
        tokens = self.context((levels[3] + self.positions).flatten(2).transpose(1, 2))
        levels[3] = tokens.transpose(1, 2).reshape(levels[3].shape)
        frame = self._frame_logits(encoded, levels)

        extra = self.refinement
        if extra is not None:
            levels[0] = levels[0] + extra.detail(encoded[0])
        for index in (2, 1, 0):
            from_above = upsample(self.narrow[index](levels[index + 1]))
            levels[index] = self.blend[index](levels[index] + from_above)
            if extra is not None and index:  # at stride 4 it would cost too much time
                levels[index] = levels[index] + extra.levels[index - 1](levels[index])
        type_features = levels[2]
        if extra is not None:
            type_features = type_features + extra.types(torch.cat([encoded[-2], levels[2]], 1))

        fine = self.fine_head(levels[0])
        masks = functional.pixel_shuffle(fine[:, :_MASK_LOGITS], 2)
        if self.segment_head is not None:
            classes = self.segment_head(torch.cat([levels[0], upsample(levels[1])], 1))
            masks = torch.cat([masks, upsample(classes)], 1)
        return Heads(
            masks=masks,
            tips=fine[:, _MASK_LOGITS : _MASK_LOGITS + 1],
            embedding=fine[:, _MASK_LOGITS + 1 :] + upsample(self.embedding_head(levels[1])),
            types=self.type_head(type_features),
            smoke=frame[:, :2],
            view=frame[:, 2:],
        )

    def _encode(self, normalised: Tensor) -> list[Tensor]:
        levels: list[Tensor] = self.encoder(normalised)
        if self.foundation is not None:
            extra = self.foundation(normalised)
            for index in (-3, -2, -1):
                resized = functional.interpolate(extra, levels[index].shape[2:], mode="bilinear")
                levels[index] = torch.cat([levels[index], resized.to(extra.dtype)], 1)
        return levels

    def _frame_logits(self, encoded: list[Tensor], levels: list[Tensor]) -> Tensor:
        # Smoke shows in fine contrast as much as in what the picture holds, so every level counts.
        logits: Tensor = self.scene_head(torch.cat([level.mean((2, 3)) for level in levels], 1))
        if self.refinement is None:
            return logits
        # A mean would dilute a plume that covers a corner, and a maximum does not.
        pooled = [level.mean((2, 3)) for level in encoded[-2:]]
        pooled += [0.25 * level.amax((2, 3)) for level in levels[1:]]
        refined: Tensor = logits + self.refinement.frame(torch.cat(pooled, 1))
        return refined


def with_votes(heads: Heads, masks: Tensor, smoke: Tensor, view: Tensor) -> Heads:
    """The mean of a network's logits and its probe's. Their errors differ, so it beats both."""
    first_scene = SCENE_CHANNELS.start
    voted = (heads.masks[:, :first_scene] + masks) / 2
    if heads.masks.shape[1] > first_scene:
        voted = torch.cat([voted, heads.masks[:, SCENE_CHANNELS]], 1)
    return heads._replace(
        masks=voted,
        smoke=torch.cat([(heads.smoke[:, :1] + smoke) / 2, heads.smoke[:, 1:]], 1),
        view=(heads.view + view) / 2,
    )
