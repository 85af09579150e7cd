"""Keeps a model's instrument types while it is fine-tuned on frames that show only a new one.

With no example of a grasper, nothing stops the new type from claiming every instrument. So a model
stores the mean and spread of what its type head saw of each type, and fine-tuning replays samples
of those Gaussians beside the new frames (as in Zhu et al. 2021, "Prototype Augmentation").
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from surg_perception.datasets.manifest import IGNORE
from surg_perception.model.network import Network
from surg_perception.training.example import INSTRUMENTS, TYPES

_STRIDE = 16  # of the type head's input
_MIN_CELLS = 100
_SAMPLES_PER_TYPE = 64


class TypeStatistics:
    """Collects the type head's inputs on labelled instrument heads."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._features: list[Tensor] = []
        self._labels: list[Tensor] = []

    @contextmanager
    def watching(self, planes: Tensor) -> Iterator[None]:
        """Within this, run the network once on the batch whose labels these are."""
        cells = planes[:, _STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
        chosen = (cells[..., TYPES] != IGNORE) & (cells[..., INSTRUMENTS] > 0)
        self._labels.append(cells[..., TYPES][chosen])
        with self._network.type_head.register_forward_pre_hook(
            lambda _, inputs: self._features.append(inputs[0].detach().permute(0, 2, 3, 1)[chosen])
        ):
            yield

    @torch.no_grad()
    def store(self) -> None:
        """Types that were seldom seen, or that have statistics already, keep what they have."""
        memory = self._network.refinement
        if memory is None or not self._labels:
            return
        features, labels = torch.cat(self._features).float(), torch.cat(self._labels)
        for kind in range(len(memory.type_means)):
            own = features[labels == kind]
            if len(own) >= _MIN_CELLS and not memory.type_spreads[kind].any():
                variances, axes = torch.linalg.eigh(own.T.cov())
                memory.type_means[kind] = own.mean(0)
                memory.type_spreads[kind] = axes * variances.clamp(min=0).sqrt()


def rehearsal_loss(network: Network, start: Network) -> Tensor:
    """Distils `start`'s type head into `network`'s, on samples of the stored Gaussians."""
    memory = start.refinement
    if memory is None or not (stored := memory.type_spreads.flatten(1).any(1)).any():
        return start.mean.new_zeros(())
    means, spreads = memory.type_means[stored], memory.type_spreads[stored]
    noise = torch.randn(*means.shape, _SAMPLES_PER_TYPE, device=means.device)
    features = (means[..., None] + spreads @ noise)[..., None]
    answers = network.type_head(features)
    with torch.no_grad():
        before = start.type_head(features).softmax(1)
    new_types = answers.shape[1] - before.shape[1]
    return functional.cross_entropy(answers, functional.pad(before, (0, 0, 0, 0, 0, new_types)))
