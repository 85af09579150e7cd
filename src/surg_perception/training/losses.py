"""One loss for each head. What is unknown counts for nothing, unless a teacher fills it in."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from surg_perception.datasets.manifest import IGNORE
from surg_perception.model.network import Heads
from surg_perception.model.outputs import (
    CELL_STRIDE,
    GAUZE_CHANNEL,
    INSTRUMENT_CHANNEL,
    MASK_STRIDE,
    SCENE_CHANNELS,
)
from surg_perception.training.example import ANONYMOUS, INSTRUMENTS, REGION, TIPS_UNKNOWN, TYPES

Batch = Mapping[str, Tensor]  # the fields of Sample
_TEACHER_WEIGHT = 0.7
_TAUGHT_TYPE_WEIGHT = 0.25  # a teacher takes rare types for common ones
_BOX_LOGIT = 1.0  # how much likelier a pixel is an instrument, for lying in a box
_TIP_SIGMA = 1.3  # cells
_JAW_SIGMA, _JAW_WEIGHT = 5.0, 6.0  # in cells of the masks; extra weight at a tip
_PAIR_CELLS = 128


def losses(
    heads: Heads, batch: Batch, teacher: Heads | None, taught_smoke: bool
) -> dict[str, Tensor]:
    cells = batch["planes"][:, CELL_STRIDE // 2 :: CELL_STRIDE, CELL_STRIDE // 2 :: CELL_STRIDE]
    instruments, gauze = _mask_losses(heads, batch, teacher)
    scene = {"scene": scene_loss(heads, batch, teacher)} if heads.masks.shape[1] > 2 else {}
    return scene | {
        "instruments": 1.5 * instruments,
        "gauze": gauze,
        "tips": 0.4 * _tip_loss(heads, batch["tips"], cells, teacher),
        "grouping": 0.7 * _grouping_loss(heads, cells, teacher),
        "types": 0.4 * _type_loss(heads, cells, teacher),
        "smoke": 0.5 * _smoke_loss(heads, batch, teacher if taught_smoke else None),
        "view": 0.35 * _view_loss(heads, batch["views"], teacher),
    }


def _filled(label: Tensor, known: Tensor, taught: Tensor | None) -> tuple[Tensor, Tensor]:
    """Targets and their weights: the label where it is known, and elsewhere the teacher's."""
    if taught is None:
        return label * known, known.float()
    return torch.where(known, label, taught), torch.where(known, 1.0, _TEACHER_WEIGHT)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _binary(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")


def full_size(masks: Tensor) -> Tensor:
    return functional.interpolate(masks, scale_factor=2.0, mode="bilinear")


def _on_instrument(heads: Heads) -> Tensor:
    return functional.avg_pool2d(heads.masks[:, INSTRUMENT_CHANNEL].detach(), 2).sigmoid()


def _block_sum(flags: Tensor) -> Tensor:
    """How many of each 2x2 block are set."""
    counts = flags.view(torch.uint8)
    rows = counts[..., ::2, :] + counts[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _mask_losses(heads: Heads, batch: Batch, teacher: Heads | None) -> tuple[Tensor, Tensor]:
    """Instruments and gauze. A cell's target is the share of it that is covered."""
    labels = batch["planes"][..., :2].permute(0, 3, 1, 2).contiguous()
    known = _block_sum(labels != IGNORE) == MASK_STRIDE**2
    taught = None
    if teacher:
        taught = teacher.masks[:, :2].clone()
        in_box = batch["planes"][:, ::MASK_STRIDE, ::MASK_STRIDE, TYPES] != IGNORE
        taught[:, INSTRUMENT_CHANNEL] += _BOX_LOGIT * in_box
        taught = taught.sigmoid()
    target, weight = _filled(_block_sum(labels > 0) / MASK_STRIDE**2, known, taught)
    weight[:, INSTRUMENT_CHANNEL] *= batch["outline_weight"][:, None, None]
    logits = heads.masks[:, :2].contiguous()
    # Jaws are few pixels, yet poses depend on them. Gauze is rare, and a miss is the worse mistake.
    near_tips = _heatmap(batch["tips"], logits.shape[2:], MASK_STRIDE, _JAW_SIGMA)
    stress = torch.stack([1 + _JAW_WEIGHT * near_tips, 1 + target[:, GAUZE_CHANNEL]], 1)
    entropy = (_binary(logits, target) * weight * stress).sum((0, 2, 3))
    entropy = entropy / weight.sum((0, 2, 3)).clamp(min=1)
    found = logits.sigmoid() * weight
    shared, total = (found * target).sum((2, 3)), (found + target * weight).sum((2, 3))
    # Dice frame by frame, so that a small piece counts; the slack spares frames that show none.
    slack = 0.003 * target[0, 0].numel()
    dice = 1 - (2 * shared + slack) / (total + slack)
    labelled = weight.mean((2, 3))
    both = 2 * entropy + (dice * labelled).sum(0) / labelled.sum(0).clamp(min=1)
    return both[0], both[1]


def _heatmap(tips: Tensor, shape: torch.Size, stride: int, sigma: float) -> Tensor:
    """(batch, rows, columns): a Gaussian round the nearest tip."""
    centres = (tips + 0.5) / stride - 0.5
    down, across = (
        torch.exp(-((torch.arange(side, device=tips.device) - at) ** 2) / (2 * sigma**2))
        for side, at in zip(shape, centres.flip(2).split(1, 2), strict=True)
    )
    return (down[..., None] * across[..., None, :]).amax(1)


def _tip_loss(heads: Heads, tips: Tensor, cells: Tensor, teacher: Heads | None) -> Tensor:
    logits = heads.tips[:, 0]
    heat = _heatmap(tips, logits.shape[1:], CELL_STRIDE, _TIP_SIGMA)
    known = (cells[..., REGION] != TIPS_UNKNOWN) | (heat > 0.02)
    target, weight = _filled(heat, known, teacher.tips[:, 0].sigmoid() if teacher else None)
    focus = (logits.sigmoid() - target).abs()  # a focal weight: nearly all cells have no tip
    peaks = (target * weight).sum() / (2 * torch.pi * _TIP_SIGMA**2)
    return (_binary(logits, target) * focus * weight).sum() / peaks.clamp(min=1) / 2


def _sameness(embedding: Tensor, chosen: Tensor) -> Tensor:
    """The logit that each pair of chosen cells is one instrument: zero at a distance of 1."""
    points = embedding.flatten(2).gather(2, chosen[:, None].expand(-1, embedding.shape[1], -1))
    distances = ((points[..., None] - points[..., None, :]).square().sum(1) + 1e-4).sqrt()
    return 4 * (1 - distances)


def _grouping_loss(heads: Heads, cells: Tensor, teacher: Heads | None) -> Tensor:
    values = cells[..., INSTRUMENTS].flatten(1).long()
    named = (values > 0) & (values < ANONYMOUS)
    usable = named
    if teacher:
        usable = named | ((values >= ANONYMOUS) & (_on_instrument(teacher).flatten(1) > 0.6))
    areas = values.new_zeros(len(values), 256).scatter_add(1, values, usable.long())
    chances = usable * areas.gather(1, values).clamp(min=1) ** -0.5  # small instruments count too
    # The Gumbel trick: unlike multinomial, it copes with a frame that has no instrument.
    chosen = (
        (chances / torch.empty_like(chances).exponential_())
        .topk(min(_PAIR_CELLS, values.shape[1]))
        .indices
    )
    values, named, usable = (plane.gather(1, chosen) for plane in (values, named, usable))
    target, weight = _filled(
        (values[..., None] == values[:, None]).float(),
        named[..., None] & named[:, None],
        _sameness(teacher.embedding, chosen).sigmoid() if teacher else None,
    )
    weight = weight * (usable[..., None] & usable[:, None])
    # Most pairs lie on one instrument, yet merging two instruments is the worse mistake.
    weight = weight * (2 - target)
    return 2 * _mean(_binary(_sameness(heads.embedding, chosen), target), weight)


def _on_cells(coarse: Tensor, cells: Tensor) -> Tensor:
    return functional.interpolate(coarse, cells.shape[1:3])


def _type_loss(heads: Heads, cells: Tensor, teacher: Heads | None) -> Tensor:
    """A box says what its instrument is; which pixels are the instrument comes from the mask."""
    logits = _on_cells(heads.types, cells)
    classes = torch.arange(heads.types.shape[1], device=cells.device)[:, None, None]
    labels = cells[:, None, ..., TYPES]
    known = labels != IGNORE
    smoothed = (labels == classes) * 0.95 + 0.05 / len(classes)
    taught = None
    if teacher:  # it may know fewer types
        new = len(classes) - teacher.types.shape[1]
        taught = functional.pad(_on_cells(teacher.types, cells).softmax(1), (0, 0, 0, 0, 0, new))
    target, weight = _filled(smoothed, known, taught)
    weight = weight[:, 0] * _on_instrument(teacher or heads)
    if teacher:  # a teacher's types are reliable only near a tip
        # Two passes give a square window's result, with far fewer comparisons.
        rows = functional.max_pool2d(teacher.tips, (1, 15), 1, (0, 7))
        near_tip = functional.max_pool2d(rows, (15, 1), 1, (7, 0))[:, 0].sigmoid() > 0.15
        weight = weight * (known[:, 0] | near_tip)
    entropy = -(target * logits.log_softmax(1)).sum(1)
    weight = weight / (weight.sum((1, 2), keepdim=True) + 30)
    return _mean(entropy, weight * torch.where(known[:, 0], 1.0, _TAUGHT_TYPE_WEIGHT))


def scene_loss(heads: Heads, batch: Batch, teacher: Heads | None) -> Tensor:
    labels = batch["scene"].long()
    if teacher and teacher.masks.shape == heads.masks.shape:
        labels = torch.where(
            labels == IGNORE, full_size(teacher.masks[:, SCENE_CHANNELS]).argmax(1), labels
        )
    logits = full_size(heads.masks[:, SCENE_CHANNELS])
    entropy = functional.cross_entropy(logits, labels, ignore_index=IGNORE, reduction="none")
    # Rare classes count for more, as they do in the mean IoU.
    counts = torch.bincount(labels.flatten(), minlength=IGNORE + 1).clamp(min=100)
    weight = counts[labels] ** -0.35 * (labels != IGNORE)
    return _mean(entropy, 1000 * weight)


def presence_loss(heads: Heads, batch: Batch, teacher: Heads | None) -> Tensor:
    smoke = batch["smoke"].float()
    taught = teacher.smoke[:, 0].sigmoid() if teacher else None
    target, weight = _filled(0.01 + 0.98 * smoke, smoke >= 0, taught)
    return _mean(_binary(heads.smoke[:, 0], target), weight)


def _smoke_loss(heads: Heads, batch: Batch, teacher: Heads | None) -> Tensor:
    # A level is known only to lie in a span; a prediction inside the span costs nothing.
    guess = (teacher or heads).smoke[:, 1].detach().sigmoid()
    level = guess.clamp(batch["level"][:, 0], batch["level"][:, 1])
    level_loss = _binary(heads.smoke[:, 1], level) - _binary(level.logit(1e-4), level)
    return presence_loss(heads, batch, teacher) + 4 * level_loss.mean()


def _view_loss(heads: Heads, views: Tensor, teacher: Heads | None) -> Tensor:
    """`views` marks the classes that would be right. Among those, a guess is left as it is."""
    guess = (teacher or heads).view.detach()
    target = 0.99 * guess.masked_fill(~views, -torch.inf).softmax(1) + 0.0025
    return -(target * heads.view.log_softmax(1)).sum(1).mean()
