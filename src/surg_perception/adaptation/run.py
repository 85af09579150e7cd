"""One adaptation: learn, carry the labels, compare, and write the model."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from surg_perception.adaptation.carrying import carry_labels
from surg_perception.adaptation.comparison import compare
from surg_perception.adaptation.outcome import Outcome
from surg_perception.adaptation.plan import plan_adaptation, without_copies
from surg_perception.adaptation.tuning import Tuner
from surg_perception.arrays import Image
from surg_perception.datasets.manifest import Record
from surg_perception.files import printable, require_empty_folder
from surg_perception.model.backends.cpu import thread_count
from surg_perception.model.bundle import CARD_FILE, Bundle
from surg_perception.model.weights import save_bundle
from surg_perception.perceiver import Perceiver
from surg_perception.training.card import draft_card
from surg_perception.training.folder import locked
from surg_perception.training.recipe import Recipe
from surg_perception.training.teaching.tools import Outliner

Progress = Callable[[str, float], None]  # what is being done, and the share of the run that is over
# The time that each stage gets, relative to the others.
_LEARNING, _CARRYING, _RELEARNING, _LEARNING_ALL, _WRITING = 3, 1.5, 2, 4, 0.5


@dataclass(frozen=True)
class Job:
    start: Bundle
    perceiver: Perceiver  # with that model
    recipe: Recipe
    seconds: float  # for all but writing the model


@dataclass(frozen=True)
class Unlabelled:
    """Other frames of the rig, the most varied first, and what outlines objects in them."""

    images: Sequence[Image]
    sam: Outliner


def adapt(
    job: Job, dataset: Sequence[Record], unlabelled: Unlabelled | None, out: Path, tell: Progress
) -> Outcome:
    """Leaves a bundle in `out`, which must be new or empty. `tell` may raise to stop the run."""
    require_empty_folder(out)
    with locked(out):
        began = time.monotonic()
        tell("Reading the labels", 0)
        plan = plan_adaptation(dataset, job.start, printable(out.resolve().name))
        tuner = Tuner(job.start, plan.description, job.recipe)
        others = without_copies(unlabelled.images, plan.held_out) if unlabelled else []
        total = _LEARNING + bool(others) * (_CARRYING + _RELEARNING)
        total += plan.learns_held_out * _LEARNING_ALL
        schedule = _Schedule(total, began + job.seconds, tell)

        def learn(title: str, weight: float, records: Sequence[Record]) -> None:
            tuner.learn(records, weight / total, *schedule.begin(title, weight))

        def tuned() -> Perceiver:
            return Perceiver(loaded=tuner.model(), workspace=job.perceiver.settings.workspace)

        tuner.set_rig(plan.learnt, others)
        learn(f"Learning {len(plan.learnt)} labelled frames", _LEARNING, plan.learnt)
        carried: list[Record] = []
        if unlabelled and others:
            stage = schedule.begin("Carrying the labels through the recording", _CARRYING)
            carried = _carry(others, unlabelled.sam, tuned(), job.perceiver, *stage)
            learn(f"Learning {len(carried)} more frames", _RELEARNING, plan.learnt + carried)
        comparison = compare(plan.held_out, job.perceiver, tuned(), tuner.network.taught)
        learnt = plan.learnt
        if plan.learns_held_out:
            learnt = plan.learnt + plan.held_out
            tuner.set_rig(learnt, others)
            learn("Learning the held-out frames too", _LEARNING_ALL, learnt + carried)
        schedule.begin("Writing the model", _WRITING)
        save_bundle(tuner.network, tuner.description, out)
        outcome = Outcome(
            out,
            job.start.description.name,
            job.perceiver.settings.workspace,
            comparison,
            len(learnt),
            len(carried),
            plan.learns_held_out,
        )
        card = draft_card(learnt + carried, job.recipe, None, job.start)
        card += f"\n## Adaptation\n\n{tuner.samples_seen} samples. {outcome.summary()}\n"
        (out / CARD_FILE).write_text(printable(card), encoding="utf-8")
    return outcome


class _Schedule:
    """Shares the time that is left among the stages that are left."""

    def __init__(self, total: float, deadline: float, tell: Progress) -> None:
        self._total, self._deadline, self._tell = total, deadline, tell
        self._done = 0.0

    def begin(self, title: str, weight: float) -> tuple[float, Callable[[float], None]]:
        """The stage's seconds, and a function that it tells how far it is."""
        left = max(self._deadline - time.monotonic(), 1e-3)
        seconds = left * weight / max(self._total - self._done, weight)
        tell = partial(self._report, title, self._done, weight)
        self._done += weight
        tell(0)
        return seconds, tell

    def _report(self, title: str, before: float, weight: float, share: float) -> None:
        self._tell(title, (before + share * weight) / (self._total + _WRITING))


def _carry(
    images: Sequence[Image],
    sam: Outliner,
    tuned: Perceiver,
    start: Perceiver,
    seconds: float,
    tell: Callable[[float], None],
) -> list[Record]:
    began, carried = time.monotonic(), []
    carry = partial(carry_labels, tuned=tuned, start=start, sam=sam)
    pool = ThreadPoolExecutor(thread_count())
    try:
        for number, record in enumerate(pool.map(carry, map(str, count()), images), 1):
            carried += [record] if record else []
            done = max(number / len(images), (time.monotonic() - began) / seconds)
            if done >= 1:
                break
            tell(done)
    finally:
        pool.shutdown(cancel_futures=True)
    return carried
