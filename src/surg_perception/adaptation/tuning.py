"""Trains the expert of an adapted model, by the clock."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import compress, count, islice
from time import monotonic
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.data import default_collate

from surg_perception.adaptation.gating import as_batch, fit_gate, fit_view_offset
from surg_perception.adaptation.plan import objects_shown
from surg_perception.arrays import Image, size_of
from surg_perception.camera.field_of_view import FieldOfView, find_field_of_view, shrink
from surg_perception.datasets.manifest import Record
from surg_perception.model.bundle import Bundle, Description
from surg_perception.model.expert import AdaptedNetwork
from surg_perception.model.loading import LoadedModel
from surg_perception.model.network import Heads
from surg_perception.model.outputs import Analysis, Outputs
from surg_perception.model.weights import inherit
from surg_perception.training.acceleration import accelerated, autocast
from surg_perception.training.labelling import Labelled, label_record
from surg_perception.training.losses import losses
from surg_perception.training.recipe import Recipe
from surg_perception.training.rehearsal import rehearsal_loss
from surg_perception.training.samples import Samples

_LOSSES = {
    "instruments": ("instruments", "tips", "grouping"),
    "gauze": ("gauze",),
    "types": ("types",),
}
_WARM_UP_STEPS = 10
_MAX_GRADIENT_NORM = 5.0
_PULL_BACK = 0.25  # on five rigs it gained up to 0.08 of Dice, and lost 0.004 at most
_PREPARING_THREADS = 2
_CPU = torch.device("cpu")


class _Batch(NamedTuple):
    labels: dict[str, Tensor]  # the fields of Sample
    encoded: list[Tensor]
    before: Heads  # the starting model's


class Tuner:
    """Holds the adapted network. Each call of `learn` goes on from the last."""

    def __init__(self, start: Bundle, description: Description, recipe: Recipe) -> None:
        torch.manual_seed(recipe.seed)
        self._description, self._recipe = description, recipe
        self._size = description.architecture.input_size
        # In eval mode throughout: a few frames would skew the normalisation statistics.
        self.network = AdaptedNetwork(description).eval()
        for part in (self.network.base, self.network.expert):
            inherit(part, load_file(start.weights))
        self.network.to(memory_format=torch.channels_last)
        self.network.base.requires_grad_(False)
        self._trained = deepcopy(self.network.expert.state_dict())
        self._sample_numbers = count()
        self.samples_seen = 0

    @property
    def description(self) -> Description:
        architecture = self._description.architecture
        assert architecture.expert is not None
        prototypes = {"prototypes": len(self.network.gate.prototypes)}
        expert = {"expert": architecture.expert.model_copy(update=prototypes)}
        return self._description.model_copy(
            update={"architecture": architecture.model_copy(update=expert)}
        )

    def learn(
        self, records: Sequence[Record], share: float, seconds: float, tell: Callable[[float], None]
    ) -> None:
        """Ends after `seconds`, or after `share` of the recipe's steps. `tell` hears how far it is.

        The learning rate falls to zero at whichever comes first, so a slow machine also finishes.
        """
        began, recipe = monotonic(), self._recipe
        types = self._description.instrument_types
        frames = [_decoded(label_record(record, types, recipe)) for record in records]
        samples = Samples(frames, recipe, self._description)
        self.network.expert.load_state_dict(self._trained)
        parameters = list(self.network.expert.parameters())
        optimiser = torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)
        with closing(self._batches(samples)) as batches:
            for step, batch in enumerate(batches):
                done = max(step / (share * recipe.steps), (monotonic() - began) / seconds)
                if done >= 1 and step:
                    break
                tell(min(done, 1))
                rate = min((step + 1) / _WARM_UP_STEPS, max(1 - done, 0))
                optimiser.param_groups[0]["lr"] = recipe.learning_rate * rate
                optimiser.zero_grad()
                self._loss(batch).backward()
                nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
                optimiser.step()
                self.samples_seen += recipe.batch_size
        self._trained = deepcopy(self.network.expert.state_dict())
        pull_back(self.network)

    def set_rig(self, labelled: Sequence[Record], others: Sequence[Image]) -> None:
        """The expert is to answer on frames like these."""
        own, rest = (
            [shrink(find_field_of_view(image).crop(image), self._size) for image in images]
            for images in ((record.image() for record in labelled), others)
        )
        self.network.gate = fit_gate(self.network.base, own, rest)
        # A frame that shows nothing may do so because its lens is covered.
        usable = list(compress(own, map(objects_shown, labelled)))
        self.network.view_offset = fit_view_offset(self.network.base, usable)

    def model(self) -> LoadedModel:
        """The network as it stands, for a `Perceiver`: an export would take half a minute."""
        return LoadedModel(self.description, self)

    @torch.no_grad()
    def analyse(self, image: Image, field: FieldOfView) -> Analysis:
        picture = shrink(field.crop(image), self._size)
        heads = self.network(as_batch(picture))
        return Analysis(picture, Outputs(*(head[0].contiguous().numpy() for head in heads)))

    def _batches(self, samples: Samples) -> Generator[_Batch, None, None]:
        """In order. Other threads make them: that is two thirds of a step's work."""
        prepare = partial(_prepare, samples, accelerated(self.network.base))
        size = self._recipe.batch_size
        with ThreadPoolExecutor(_PREPARING_THREADS) as pool:
            waiting: deque[Future[_Batch]] = deque()
            while True:
                waiting.append(pool.submit(prepare, list(islice(self._sample_numbers, size))))
                if len(waiting) > _PREPARING_THREADS:
                    yield waiting.popleft().result()

    def _loss(self, batch: _Batch) -> Tensor:
        network = self.network
        with autocast(_CPU):
            heads = _in_float32(network.expert.decode(batch.encoded))
        # The starting model fills in unknown tips and types. Its masks are what is being mended.
        terms = losses(
            heads, batch.labels, batch.before._replace(masks=heads.masks.detach()), False
        )
        kept = [terms[name] for head in network.taught for name in _LOSSES[head]]
        if "types" in network.taught:
            kept.append(rehearsal_loss(network.expert, network.base))
        return torch.stack(kept).sum()


@torch.no_grad()
def pull_back(network: AdaptedNetwork) -> None:
    """Moves the expert part of the way back to the starting model (Wortsman et al. 2022, WiSE-FT).

    A few frames are learnt by heart. This keeps the gain on them, and the skill on unlike frames.
    """
    start = dict(network.base.named_parameters())
    for name, parameter in network.expert.named_parameters():
        if "type" not in name:  # a new type has no start to go back to
            parameter.lerp_(start[name], _PULL_BACK)


def _prepare(samples: Samples, base: Any, numbers: list[int]) -> _Batch:
    labels = default_collate([samples[number] for number in numbers])._asdict()
    with autocast(_CPU):
        encoded = base.encode(labels["image"].permute(0, 3, 1, 2).float())
        return _Batch(labels, encoded, _in_float32(base.decode(encoded)))


def _in_float32(heads: Heads) -> Heads:
    return Heads(*(head.float() for head in heads))


def _decoded(frame: Labelled) -> Labelled:
    """The same frame, with its picture in memory: each is drawn hundreds of times."""
    picture, record = frame.example().image, frame.record
    made = {**record.made, record.row.image: picture.copy}
    return replace(
        frame, record=replace(record, made=made), field=FieldOfView.whole(size_of(picture))
    )
