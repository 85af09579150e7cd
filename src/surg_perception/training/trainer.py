"""The training loop: seeded, resumable, on the CPU, on a GPU, or under torchrun."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

from surg_perception.datasets.manifest import Record
from surg_perception.files import require_empty_folder
from surg_perception.model.bundle import CARD_FILE, Bundle
from surg_perception.model.network import Heads, Network
from surg_perception.model.weights import build_network, inherit, load_network, save_bundle
from surg_perception.training.acceleration import accelerated, autocast
from surg_perception.training.card import draft_card
from surg_perception.training.checkpoint import (
    CHECKPOINT_FILE,
    RunIdentity,
    load_checkpoint,
    save_checkpoint,
)
from surg_perception.training.folder import digest, locked
from surg_perception.training.labelling import Labelled, label_record, presume_clear
from surg_perception.training.losses import losses
from surg_perception.training.optimiser import build_optimiser, freeze_layers, set_learning_rate
from surg_perception.training.photos import read_photos
from surg_perception.training.plan import plan_run
from surg_perception.training.pruning import prune
from surg_perception.training.recipe import Recipe
from surg_perception.training.rehearsal import TypeStatistics, rehearsal_loss
from surg_perception.training.samples import Samples

_CHECKPOINT_EVERY_S = 60
_STATISTICS_STEPS = 100  # the last ones, in which the weights hardly move
_PRUNING_STEPS = 32  # their batches show which channels matter
_MAX_GRADIENT_NORM = 5.0


def train(
    dataset: Sequence[Record],
    recipe: Recipe,
    out: Path,
    teacher: Bundle | None,
    workers: int | None,
    start: Bundle | None = None,
) -> None:
    """Leave a bundle in `out`. A run that was cut short there goes on from its checkpoint."""
    if start and not teacher and recipe.online_teacher:
        teacher = start
    records, description = plan_run(dataset, recipe, out.resolve().name, teacher, start)
    recipe = recipe.model_copy(update={"architecture": description.architecture})
    checkpoint = out / CHECKPOINT_FILE
    if not checkpoint.exists():
        require_empty_folder(out)
    with _process_group() as (rank, processes, device), ExitStack() as stack:
        if rank == 0:
            stack.enter_context(locked(out))
        torch.manual_seed(recipe.seed)
        network = build_network(description, recipe.pretrained and not start)
        network = _placed(network, device)
        freeze_layers(network, recipe)
        optimiser = build_optimiser(network, recipe, description, start)
        photos = read_photos(recipe.photos)
        frames = label_all(records, recipe, description.instrument_types, quiet=rank > 0)
        parents = [bundle.description for bundle in (teacher, start) if bundle]
        run = RunIdentity(
            digest(recipe, processes, parents),
            digest([(f.record.row, f.checksum) for f in frames], [p.sum() for p in photos]),
        )
        samples, done = Samples(frames, recipe, description, photos), 0
        if checkpoint.exists():
            done = load_checkpoint(checkpoint, network, optimiser, run)
        elif start:
            inherit(network, _starting_weights(start, recipe, samples, device))

        batches = _batches(samples, recipe, done, rank, processes, device, workers)
        step = _Step(network, teacher, start, optimiser, recipe, processes)
        saved = time.monotonic()
        progress = tqdm(
            batches, "training", recipe.steps, initial=done, disable=rank > 0, mininterval=2
        )
        for index, batch in enumerate(progress, done):
            torch.manual_seed(recipe.seed + index * processes + rank)
            terms = step.learn(index, batch)
            if index % 50 == 0:
                progress.set_postfix({name: float(term) for name, term in terms.items()}, False)
            # The type statistics are not saved, so no checkpoint falls among their steps.
            due = time.monotonic() - saved > _CHECKPOINT_EVERY_S and index < step.first_watched
            if rank == 0 and due:
                save_checkpoint(checkpoint, network, optimiser, index + 1, run)
                saved = time.monotonic()
        if rank == 0:
            step.finish()
            save_checkpoint(checkpoint, network, optimiser, recipe.steps, run)
            save_bundle(network, description, out)
            card = draft_card(records, recipe, teacher, start)
            (out / CARD_FILE).write_text(card, encoding="utf-8")
            checkpoint.unlink()


@contextmanager
def _process_group() -> Iterator[tuple[int, int, torch.device]]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield 0, 1, device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size(), device
    finally:
        distributed.destroy_process_group()


def label_all(
    records: Sequence[Record], recipe: Recipe, types: tuple[str, ...], quiet: bool = False
) -> list[Labelled]:
    # OpenCV's own pool would fight these threads, and not survive the loader's fork.
    cv2.setNumThreads(0)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        frames = pool.map(lambda record: label_record(record, types, recipe), records)
        labelled = list(tqdm(frames, "reading", len(records), disable=quiet, mininterval=2))
    return presume_clear(labelled, recipe.presumed_clear)


def _starting_weights(
    start: Bundle, recipe: Recipe, samples: Samples, device: torch.device
) -> dict[str, Tensor]:
    """Pruned, if the recipe asks for a smaller encoder."""
    parent = _placed(load_network(start), device).requires_grad_(False)
    if (wanted := recipe.architecture.pruned) and wanted != start.description.architecture.pruned:
        first = recipe.model_copy(update={"steps": min(recipe.steps, _PRUNING_STEPS)})
        terms = (
            losses(_run(parent, batch["image"]), batch, None, False)
            for batch in _batches(samples, first, 0, 0, 1, device, 0)
        )
        prune(parent.get_submodule("encoder"), wanted, (_total(each) for each in terms))
    return parent.state_dict()


def _total(terms: dict[str, Tensor]) -> Tensor:
    return torch.stack(list(terms.values())).sum()


def _placed(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[no-any-return,call-overload]


def _batches(
    samples: Any,
    recipe: Recipe,
    done: int,
    rank: int,
    processes: int,
    device: torch.device,
    workers: int | None,
) -> Iterable[dict[str, Tensor]]:
    if workers is None:
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = max(1, cores - 1 if device.type == "cuda" else cores // 4)
    stride = recipe.batch_size * processes
    loader = DataLoader(
        samples,
        recipe.batch_size,
        sampler=range(done * stride + rank, recipe.steps * stride, processes),
        num_workers=workers,
        pin_memory=device.type == "cuda",
    )
    for batch in loader:
        yield {name: value.to(device, non_blocking=True) for name, value in batch._asdict().items()}


def _run(network: nn.Module, images: Tensor) -> Heads:
    with autocast(images.device):
        heads = network(images.permute(0, 3, 1, 2).float())
    return Heads(*(head.float() for head in heads))


class _Step:
    """Everything that one batch goes through."""

    def __init__(
        self,
        network: nn.Module,
        teacher: Bundle | None,
        start: Bundle | None,
        optimiser: torch.optim.Optimizer,
        recipe: Recipe,
        processes: int,
    ) -> None:
        device = next(network.parameters()).device
        self._optimiser, self._recipe = optimiser, recipe
        self._teacher = _placed(load_network(teacher), device) if teacher else None
        self._learner = network
        self._statistics = self._rehearsed = None
        self.first_watched = recipe.steps - min(_STATISTICS_STEPS, recipe.steps // 2)
        if isinstance(network, Network):
            self._learner = accelerated(network)
            assert isinstance(self._learner, Network)
            self._statistics = TypeStatistics(self._learner)
            if start and network.type_head.out_channels > len(start.description.instrument_types):
                old = _placed(load_network(start), device)
                assert isinstance(old, Network)
                self._rehearsed = network, old
            elif network.refinement is not None and not recipe.online_teacher:
                network.refinement.type_spreads.zero_()  # a long run leaves the old ones behind
        if processes > 1:  # a batch may lack the labels of some head
            self._learner = DistributedDataParallel(self._learner, find_unused_parameters=True)

    def learn(self, index: int, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Returns the losses."""
        set_learning_rate(self._optimiser, self._recipe, index)
        statistics = self._statistics if index >= self.first_watched else None
        with statistics.watching(batch["planes"]) if statistics else nullcontext():
            terms = self._losses(batch)
        if self._rehearsed:
            terms["rehearsal"] = rehearsal_loss(*self._rehearsed)
        self._optimiser.zero_grad()
        _total(terms).backward()
        nn.utils.clip_grad_norm_(self._learner.parameters(), _MAX_GRADIENT_NORM)
        self._optimiser.step()
        return {name: term.detach() for name, term in terms.items()}

    def finish(self) -> None:
        if self._statistics:
            self._statistics.store()

    def _losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        with torch.no_grad():
            taught = _run(self._teacher, batch["clean"]) if self._teacher else None
        if (method := self._recipe.architecture.method) == "ours":
            heads = _run(self._learner, batch["image"])
            return losses(heads, batch, taught, self._recipe.teacher_labels_smoke)
        from surg_perception.training import baseline_losses as papers  # needs their extra

        if self._recipe.architecture.is_detector:
            images = batch["image"].permute(0, 3, 1, 2).float()
            terms: dict[str, Tensor] = self._learner(
                images, papers.detection_targets(method, batch)
            )
            return terms
        return papers.reference_losses(method, _run(self._learner, batch["image"]), batch, taught)
