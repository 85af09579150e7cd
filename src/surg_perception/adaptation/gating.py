"""Decides which frames an adapted model takes for its rig."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from surg_perception.arrays import Image, size_of
from surg_perception.camera.field_of_view import shrink
from surg_perception.model.expert import Gate
from surg_perception.model.network import Network
from surg_perception.model.outputs import VIEW_CLASSES
from surg_perception.training.augmentation.rendering import rendered_tissue
from surg_perception.training.teaching import prediction

_EXPOSURES = (0.7, 1.4)  # the same rig, with its lamp turned down or up
_MAX_RELIT = 12
_TISSUE_SCENES = 6
_VIEW_MARGIN = 2.0  # logits
_USABLE_SHARE = 0.9  # of the labelled frames; in a large set, a few really are obstructed


def as_batch(picture: Image) -> Tensor:
    """Of a BGR picture."""
    return prediction.as_batch(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))


@torch.no_grad()
def fit_gate(network: Network, labelled: Sequence[Image], others: Sequence[Image]) -> Gate:
    """The pictures are of the rig, at the network's size.

    A user has no frames of other scenes, so rendered tissue stands for them. A drape is far from
    tissue and gets a wide berth. A rig that looks like an operation gets a narrow one.
    """
    relit = [
        cv2.convertScaleAbs(picture, alpha=gain)
        for picture in labelled[:: len(labelled) // _MAX_RELIT + 1]
        for gain in _EXPOSURES
    ]
    means, variances = _statistics(network, [*labelled, *others, *relit])
    rng, size = np.random.default_rng(0), size_of(labelled[0])
    tissue = [shrink(rendered_tissue(rng).image, size) for _ in range(_TISSUE_SCENES)]
    # Each channel counts by how much it varies within a picture. The floor tames dead channels.
    variance = variances.mean(0)
    scale = (variance + 0.05 * variance.mean()).rsqrt()
    to_tissue = torch.cdist(_statistics(network, tissue)[0] * scale, means * scale).amin(1)
    radius = _radius(float(to_tissue.median()) / len(scale) ** 0.5)
    gate = Gate(len(scale), len(means))
    gate.scale, gate.prototypes = scale / radius, means * scale / radius
    return gate


@torch.no_grad()
def fit_view_offset(network: Network, labelled: Sequence[Image]) -> Tensor:
    """What to add to the view's logits so that these pictures are usable: mostly nothing.

    `ok` and `out_of_body` get the same, since labels do not say whether a frame is from a body.
    """
    unusable = torch.tensor([name in ("obstructed", "no_picture") for name in VIEW_CLASSES])
    views = torch.cat([network(as_batch(picture)).view for picture in labelled])
    excesses = views[:, unusable].logsumexp(1) - views[:, ~unusable].amax(1)
    excess = float(excesses.quantile(_USABLE_SHARE, interpolation="higher"))
    return unusable * -(excess + _VIEW_MARGIN if excess > 0 else 0.0)


def _radius(to_tissue: float) -> float:
    """Real operations are nearer to a rig than rendered tissue is, the more so the nearer that is.

    The factors are set on rigs and operations of `train` and `val`, so that the gate has faded out
    before the frames of other operations.
    """
    return max(to_tissue * min(max(0.65 * to_tissue, 0.26), 0.6), 0.01)


def _statistics(network: Network, pictures: Sequence[Image]) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance in each picture."""
    features = torch.cat([Gate.features(network.encode(as_batch(each))) for each in pictures])
    return features.mean((2, 3)), features.var((2, 3))
