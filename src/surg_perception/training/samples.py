"""An endless, seeded stream of augmented examples, as arrays."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from surg_perception.arrays import Floats, Image, Mask
from surg_perception.datasets.manifest import IGNORE, FrameRow
from surg_perception.model.bundle import Description
from surg_perception.model.outputs import VIEW_CLASSES
from surg_perception.parameters.perception import Task
from surg_perception.simulation import camera_effects
from surg_perception.training.augmentation import consoles, pasting, rendering, sutures
from surg_perception.training.augmentation.benches import bench
from surg_perception.training.augmentation.unusable_views import spoil
from surg_perception.training.augmentation.warping import close_up_of_gauze, reframe, round_view
from surg_perception.training.cutouts import Cutout
from surg_perception.training.example import USABLE, Example
from surg_perception.training.instrument_labels import KEY_POINT_TYPE
from surg_perception.training.labelling import Labelled
from surg_perception.training.recipe import Recipe

MAX_TIPS = 8
_NOWHERE = -1000.0
_COMMON_TYPES = ("grasper", "hook")
_LARGE_GAUZE = 0.14  # of the picture
# Each kind of label that the model learns gets a share of the samples, however few frames have it.
_SHARES: tuple[tuple[Task | None, float, Callable[[Labelled], bool]], ...] = (
    (None, 0.25, lambda frame: True),
    ("instruments", 0.22, lambda frame: _outlined_by_people(frame.record.row)),
    ("gauze", 0.1, lambda frame: frame.has_gauze),
    ("gauze", 0.04, lambda frame: frame.gauze_share > _LARGE_GAUZE),
    ("instruments", 0.09, lambda frame: bool(frame.record.boxes)),
    ("instruments", 0.09, lambda f: any(box.type not in _COMMON_TYPES for box in f.record.boxes)),
    ("instruments", 0.03, lambda frame: bool(frame.record.tips)),
    (
        "instruments",
        0.05,
        lambda f: f.labels.view in ("out_of_body", USABLE) and bool(f.labels.tips),
    ),
    ("smoke", 0.11, lambda frame: frame.labels.smoke is True),
    (None, 0.025, lambda frame: frame.labels.view in ("obstructed", "no_picture")),
    (None, 0.02, lambda frame: frame.record.row.view == "out_of_body"),
    ("scene", 0.6, lambda frame: bool(frame.packed_scene)),
)


def _outlined_by_people(row: FrameRow) -> bool:
    return row.instruments is not None and row.instruments_by != "model"


class Sample(NamedTuple):
    image: Image  # RGB, as the student sees it
    clean: Image  # RGB before the camera effects, as the teacher sees it
    planes: Mask
    tips: Floats  # (MAX_TIPS, 2), padded with points far outside
    smoke: float  # 0 or 1; -1 if unknown
    level: Floats  # (2,)
    views: Mask  # which of VIEW_CLASSES would be right; all if unknown
    outline_weight: float
    scene: Mask


_Item = TypeVar("_Item")


class _Pool(Generic[_Item]):
    """Draws items so that a large source or a long case does not drown the others."""

    def __init__(self, items: Sequence[tuple[FrameRow, _Item]]) -> None:
        self._items = [item for _, item in items]
        rows = [row for row, _ in items]
        sources, cases = Counter(row.source for row in rows), Counter(row.case for row in rows)
        weights = np.cumsum([sources[row.source] ** -0.3 * cases[row.case] ** -0.2 for row in rows])
        self._bounds = weights / weights[-1] if items else weights

    def __bool__(self) -> bool:
        return bool(self._items)

    def draw(self, rng: Generator) -> _Item:
        return self._items[int(np.searchsorted(self._bounds, rng.random()))]


class Samples:
    """Sample `i` depends only on the seed and `i`, so a resumed run sees what it would have."""

    def __init__(
        self,
        frames: Sequence[Labelled],
        recipe: Recipe,
        model: Description,
        photos: Sequence[Image] = (),
    ) -> None:
        """`photos` show anything but the inside of a body, an instrument or gauze."""

        def pool(wanted: Callable[[Labelled], object]) -> _Pool[Labelled]:
            return _Pool([(frame.record.row, frame) for frame in frames if wanted(frame)])

        self._seed, self._chances, self._photos = recipe.seed, recipe.augmentation, photos
        self._size, self._types = model.architecture.input_size, model.instrument_types
        kinds = [(share, has) for task, share, has in _SHARES if task in (None, *model.tasks)]
        self._pools = [pool(has) for _, has in kinds]
        shares = np.array([share for share, _ in kinds]) * list(map(bool, self._pools))
        self._shares = shares / shares.sum()
        self._gauze = pool(lambda frame: frame.has_gauze)
        self._tissue = pool(
            lambda f: f.labels.shows_tissue and f.record.row.instruments and f.record.row.gauze
        )
        cutouts = defaultdict(list)
        for frame in frames:
            for cutout in frame.cutouts if not frame.labels.smoke else ():
                name = None if cutout.type is None else self._types[cutout.type]
                cutouts[name].append((frame.record.row, cutout))
        self._cutouts = {name: _Pool(items) for name, items in cutouts.items()}

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self._seed, index])
        example = self.example(rng)
        return as_sample(example, self._through_camera(example, rng))

    def example(self, rng: Generator) -> Example:
        chances = self._chances
        if not chances.composites:
            return reframe(self._draw(rng).example(), rng, self._size)
        if rng.random() < chances.benches:
            example = self._bench(rng)
        elif rng.random() < chances.rendered_tissue:
            example = self._phantom(rng)
        else:
            example = self._real(rng)
        if rng.random() < 0.12:
            round_view(example, rng)
        if example.view != "no_picture" and rng.random() < chances.consoles:
            example = consoles.on_console(example, rng)
        return example

    def _draw(self, rng: Generator) -> Labelled:
        return self._pools[rng.choice(len(self._pools), p=self._shares)].draw(rng)

    def _real(self, rng: Generator) -> Example:
        chances, frame = self._chances, self._draw(rng)
        if frame.has_gauze and rng.random() < chances.gauze_close_ups:
            example = close_up_of_gauze(frame.example(), rng, self._size)
        else:
            example = reframe(frame.example(), rng, self._size)
            if example.view == "ok" and rng.random() < chances.unusable_views:
                return spoil(example, rng)
        if frame.has_gauze and not example.smoke and rng.random() < chances.stained_gauze:
            pasting.stain_gauze(example, rng)
        # What is pasted brings no smoke with it, and would give away that it is pasted.
        if not example.smoke and example.view not in ("obstructed", "no_picture"):
            if example.shows_tissue and self._tissue and rng.random() < chances.pasted_tissue:
                tissue = reframe(self._tissue.draw(rng).example(), rng, example.size)
                pasting.paste_tissue(example, rendering.rendered_swab(rng), tissue, rng)
            self._add_gauze(example, chances.pasted_gauze, chances.rendered_gauze, rng)
            if rng.random() < chances.sutures:
                sutures.add_sutures(example, rng)
            far = rng.random() < (0.15 if example.view == "ok" else 0.5)
            if self._cutouts and rng.random() < chances.pasted_instruments:
                for _ in range(rng.choice([1, 2], p=[0.7, 0.3])):
                    pasting.paste_instrument(example, self.cutout(rng), far, rng)
            if rng.random() < chances.rendered_instruments:
                rendering.add_rendered_tool(example, self._types, far, rng)
        if rng.random() < chances.rendered_smoke:
            rendering.add_smoke(example, rng)
        return example

    def _phantom(self, rng: Generator) -> Example:
        example = reframe(rendering.rendered_tissue(rng), rng, self._size)
        self._add_gauze(example, 0.1, 0.6, rng)
        for _ in range(rng.choice(4, p=[0.1, 0.25, 0.45, 0.2])):
            rendering.add_rendered_tool(example, self._types, False, rng)
        if rng.random() < 0.5:
            rendering.add_smoke(example, rng)
        return example

    def _bench(self, rng: Generator) -> Example:
        example = bench(self._size, self._photos, rng)
        self._add_gauze(example, 0.06, 0.06, rng)
        if rng.random() < 0.25:
            sutures.add_sutures(example, rng)
        far = rng.random() < 0.55
        for _ in range(rng.choice(4, p=[0.2, 0.4, 0.35, 0.05])):
            if not self._cutouts or rng.random() < 0.2:
                rendering.add_rendered_tool(example, self._types, far, rng)
            elif KEY_POINT_TYPE in self._cutouts and rng.random() < 0.55:  # what labs mostly have
                pasting.paste_instrument(example, self._cutouts[KEY_POINT_TYPE].draw(rng), far, rng)
            else:
                pasting.paste_instrument(example, self.cutout(rng), far, rng)
        return example

    def _add_gauze(self, example: Example, real: float, rendered: float, rng: Generator) -> None:
        """`real` and `rendered` are the chances of a piece of each kind."""
        if self._gauze and rng.random() < real:
            pasting.paste_gauze(example, self._gauze.draw(rng).example(), rng)
        if rng.random() < rendered:
            pasting.paste_gauze(example, rendering.rendered_swab(rng), rng)

    def cutout(self, rng: Generator) -> Cutout:
        """Each type is drawn as often, or a rare one is learnt as the scene that it appears in."""
        name = None
        if (names := sorted(filter(None, self._cutouts))) and (
            None not in self._cutouts or rng.random() < self._chances.pasted_types
        ):
            name = names[rng.integers(len(names))]
        return self._cutouts[name].draw(rng)

    def _through_camera(self, example: Example, rng: Generator) -> Image:
        chances, image = self._chances, example.image
        if rng.random() >= chances.camera_effects:
            return image
        if not example.smoke:  # these would hide smoke, or be learnt as it
            if rng.random() < chances.glare:
                image = camera_effects.glare(image, rng)
            if rng.random() < chances.pale:
                image = camera_effects.pale(image, rng)
            if rng.random() < chances.soft_focus:
                image = camera_effects.soft_focus(image, rng)
        image = camera_effects.other_camera(image, rng)
        # Faint smoke shows mostly as a loss of colour.
        too_faint = example.smoke and example.level[0] < 0.2
        if not too_faint and rng.random() < chances.grey * (2 - example.shows_tissue):
            image = camera_effects.grey(image, rng)
        return image


def as_sample(example: Example, image: Image) -> Sample:
    """`image` is the example's picture as the network is to see it."""
    tips = np.full((MAX_TIPS, 2), _NOWHERE, np.float32)
    shown = [tip for tip in example.tips.values() if example.shows(tip)][:MAX_TIPS]
    tips[: len(shown)] = np.reshape(shown, (-1, 2))
    views = {None: VIEW_CLASSES, USABLE: ("ok", "out_of_body")}.get(example.view, (example.view,))
    return Sample(
        cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
        cv2.cvtColor(example.image, cv2.COLOR_BGR2RGB),
        example.planes,
        tips,
        -1.0 if example.smoke is None else float(example.smoke),
        np.array(example.level, np.float32),
        np.array([name in views for name in VIEW_CLASSES]),
        example.outline_weight,
        np.full(image.shape[:2], IGNORE, np.uint8) if example.scene is None else example.scene,
    )
