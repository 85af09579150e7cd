"""An encoder whose inverted residual blocks are smaller than timm makes them."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite
from torch import Tensor, nn

from surg_perception.errors import UserError


def expanding_blocks(encoder: nn.Module) -> list[Any]:
    """Each widens its input to its inner channels, filters those, and projects them back."""
    return [layer for layer in encoder.modules() if isinstance(layer, InvertedResidual)]


def check_widths(encoder: nn.Module, widths: Sequence[int]) -> None:
    present = [block.conv_pw.out_channels for block in expanding_blocks(encoder)]
    if len(widths) != len(present) or any(a > b for a, b in zip(widths, present, strict=True)):
        raise UserError(f"inner_channels must be {len(present)} numbers, no larger than {present}")


def narrow(encoder: nn.Module, widths: Sequence[int]) -> None:
    check_widths(encoder, widths)
    for block, width in zip(expanding_blocks(encoder), widths, strict=True):
        keep_channels(block, torch.arange(width))


def remove_gates(encoder: nn.Module) -> None:
    """Squeeze-and-excitation is little arithmetic, but four more layers to start for each block."""
    for block in expanding_blocks(encoder):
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
