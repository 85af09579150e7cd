"""An encoder whose inverted residual blocks are smaller than timm makes them."""

from typing import Any

import torch
from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite
from torch import Tensor, nn

from surg_perception.errors import UserError
from surg_perception.model.bundle import Pruning


def expanding_blocks(encoder: nn.Module) -> list[Any]:
    """Each widens its input to its inner channels, filters those, and projects them back."""
    return [layer for layer in encoder.modules() if isinstance(layer, InvertedResidual)]


def check_fits(encoder: nn.Module, pruned: Pruning) -> None:
    blocks = expanding_blocks(encoder)
    wanted, widths = pruned.inner_channels, [block.conv_pw.out_channels for block in blocks]
    if len(wanted) != len(widths) or any(a > b for a, b in zip(wanted, widths, strict=True)):
        raise UserError(f"inner_channels must be {len(widths)} numbers, no larger than {widths}")
    gated = [index for index, block in enumerate(blocks) if isinstance(block.se, SqueezeExcite)]
    if not set(pruned.gated_blocks) <= set(gated):
        raise UserError(f"gated_blocks must be among {gated}")


def narrow(encoder: nn.Module, pruned: Pruning) -> None:
    """Give the encoder the pruned shape, for stored weights to be loaded into."""
    check_fits(encoder, pruned)
    for index, block in enumerate(expanding_blocks(encoder)):
        keep_channels(block, torch.arange(pruned.inner_channels[index]))
        if index not in pruned.gated_blocks:
            block.se = nn.Identity()


def keep_channels(block: Any, kept: Tensor) -> None:
    """Remove all other inner channels, in place."""
    producers = [block.conv_pw, block.bn1, block.conv_dw, block.bn2]
    consumers = [block.conv_pwl]
    if isinstance(block.se, SqueezeExcite):
        producers.append(block.se.conv_expand)
        consumers.append(block.se.conv_reduce)
    for layer in producers:
        for name in ("weight", "bias", "running_mean", "running_var"):
            if (tensor := getattr(layer, name, None)) is not None:
                tensor.data = tensor.data[kept]
        size = "out_channels" if isinstance(layer, nn.Conv2d) else "num_features"
        setattr(layer, size, len(kept))
    block.conv_dw.in_channels = block.conv_dw.groups = len(kept)
    for layer in consumers:
        layer.weight.data, layer.in_channels = layer.weight.data[:, kept], len(kept)
