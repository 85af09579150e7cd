"""Removes the encoder's least useful inner channels, and refits the rest to stand in for them.

This is Optimal Brain Surgeon (Hassibi and Stork 1993) on whole channels. A channel costs little if
the others predict it, or if the loss hardly depends on what it adds to its block's output.
"""

from collections.abc import Iterable
from typing import Any

import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn

from surg_perception.model.bundle import Pruning
from surg_perception.model.narrowing import check_fits, expanding_blocks, keep_channels

_DAMPING = 1e-4  # of the mean variance: some channels are dead


class _Moments:
    """Of the channels of feature maps, over all their cells."""

    def __init__(self) -> None:
        self._count = 0
        self._sum = self._products = torch.zeros((), dtype=torch.float64)

    def add(self, features: Tensor) -> None:
        cells = features.detach().movedim(1, -1).flatten(0, 2).float()
        with torch.autocast(cells.device.type, enabled=False):
            self._products = self._products + (cells.T @ cells).cpu().double()
        self._sum = self._sum + cells.sum(0).cpu().double()
        self._count += len(cells)

    @property
    def mean(self) -> Tensor:
        return self._sum / self._count

    @property
    def covariance(self) -> Tensor:
        return self._products / self._count - self.mean.outer(self.mean)


class _Statistics:
    """What one block sees while the network runs forwards and backwards."""

    def __init__(self, block: Any) -> None:
        self.filtered, self.gated, self.gradients = _Moments(), _Moments(), _Moments()
        self.gates = _Moments()
        self.hooks = [
            block.bn2.register_forward_hook(lambda _, __, output: self.filtered.add(output)),
            block.conv_pwl.register_forward_hook(self._on_projection),
        ]
        if isinstance(block.se, SqueezeExcite):
            gate = block.se.gate
            self.hooks.append(gate.register_forward_hook(lambda _, __, out: self.gates.add(out)))

    def _on_projection(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        self.gated.add(inputs[0])
        output.requires_grad_().register_hook(self.gradients.add)


def prune(encoder: nn.Module, wanted: Pruning, losses: Iterable[Tensor]) -> None:
    """Drawing each of `losses` must run the encoder, in evaluation mode, on a typical batch."""
    check_fits(encoder, wanted)
    blocks = expanding_blocks(encoder)
    seen = [_Statistics(block) for block in blocks]
    for loss in losses:
        loss.backward()
    for index, (block, statistics) in enumerate(zip(blocks, seen, strict=True)):
        for hook in statistics.hooks:
            hook.remove()
        _prune_block(block, statistics, wanted.inner_channels[index], index in wanted.gated_blocks)


@torch.no_grad()
def _prune_block(block: Any, seen: _Statistics, width: int, keeps_gate: bool) -> None:
    before = block.conv_pwl.weight[:, :, 0, 0].cpu().double()
    kept, after = _eliminate(before, seen.gated.covariance, seen.gradients.covariance, width)
    # What the removed channels added on average moves into the biases.
    block.bn3.running_mean += ((after - before) @ seen.gated.mean).to(block.bn3.running_mean)
    if keeps_gate:
        squeeze = block.se.conv_reduce
        squeeze.bias += squeeze.weight[:, :, 0, 0] @ (seen.filtered.mean * ~kept).to(squeeze.bias)
    elif isinstance(block.se, SqueezeExcite):
        block.se, after = nn.Identity(), after * seen.gates.mean
    block.conv_pwl.weight[:, :, 0, 0] = after
    keep_channels(block, kept.nonzero()[:, 0])


def _eliminate(
    weights: Tensor, covariance: Tensor, sensitivity: Tensor, width: int
) -> tuple[Tensor, Tensor]:
    """Which inputs of `weights` (outputs, inputs) to keep, and the weights refitted to them."""
    count = len(covariance)
    inverse = (covariance + _DAMPING * covariance.diag().mean() * torch.eye(count)).inverse()
    kept = torch.ones(count, dtype=torch.bool)
    for _ in range(count - width):
        costs = (weights * (sensitivity @ weights)).sum(0) / inverse.diag()
        cheapest = int(costs.where(kept, torch.inf).argmin())
        stand_ins = inverse[cheapest] / inverse[cheapest, cheapest]
        weights = weights - weights[:, cheapest].outer(stand_ins)
        inverse = inverse - inverse[:, cheapest].outer(stand_ins)
        kept[cheapest] = False
    return kept, weights
