"""A stream's smoke level: the network's answer, held against how the picture has changed.

The network takes some pale scenes for smoke, and misses smoke unlike any that it has seen. So its
answer is believed only with a second sign. docs/evacuation.md lists the signs.
"""

import math
from collections import deque
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from scipy.special import expit, logit

from surg_perception.arrays import Image
from surg_perception.model.bundle import Thresholds
from surg_perception.model.outputs import Outputs
from surg_perception.settings import Settings
from surg_perception.smoke.appearance import Appearance, measure
from surg_perception.smoke.reading import DENSE_LEVEL, LIKELY, Smoke
from surg_perception.view.status import View

THRESHOLDS_FILE = Path(__file__).with_name("thresholds.json")
_MEASURE_S = 0.07  # how long a measure of the picture serves, unless smoke may be starting
_SAMPLE_S, _RECENT_S = 0.2, 3.0  # the reference is the median of samples from the last seconds
_MIN_AGE_S = 0.4  # a younger sample may already hold the smoke that is to be found
_PAST_SAMPLE_S, _PAST_SAMPLES = 5.0, 120  # a slower reference, for smoke that gathers slowly
_SAME_VIEW, _SAME_SCENE = 0.35, 0.35  # likeness of patterns: to a sample, and to the last frame
_MAX_GAP_S = 2.0
_SURE_FOR_S = 1.5
_NEW_SCENE_S = 0.6
_ESTABLISHED_S, _RELEASE_S = 0.2, 0.3
_HAZY_LEVEL = 0.1  # the network gives a thin, even veil a level but no probability
_UNLIKELY = 0.2  # published for an answer that is not believed


class MeterThresholds(Settings):
    """Fitted by scripts/fit_smoke.py. A veil is in optical depth: -log(share of contrast left)."""

    onset_probability: float  # an answer that a veil can confirm
    onset_veil: float  # that confirms it
    darkness_weight: float  # of the rise of the darkest channel, in the veil
    sure_probability: float  # with sure_level: an answer that needs no change to confirm it
    sure_level: float
    mist_veil: float  # that is smoke whatever the network says


FITTED = MeterThresholds.model_validate_json(THRESHOLDS_FILE.read_text())


class _Reference(NamedTuple):
    """How the scene looks without smoke; the fields are those of `Appearance`."""

    detail: float
    relief: float
    darkness: float


def _reference_of(samples: list[Appearance]) -> _Reference | None:
    if not samples:
        return None
    return _Reference(*map(median, zip(*(sample[:3] for sample in samples), strict=True)))


def network_reading(outputs: Outputs, thresholds: Thresholds) -> tuple[float, float]:
    """The probability and the level that the network gives for one picture."""
    # Training shows smoke more often than operations do; this puts the decision back at a half.
    smoke, level = outputs.smoke.tolist()
    return float(expit(smoke - logit(thresholds.smoke))), float(expit(level))


class SmokeMeter:
    """One for each stream."""

    def __init__(self, thresholds: Thresholds, fitted: MeterThresholds = FITTED) -> None:
        self._thresholds, self._fitted = thresholds, fitted
        self._measured: tuple[float, Appearance] | None = None
        self._last: tuple[float, Appearance] | None = None
        self._recent: deque[tuple[float, Appearance]] = deque()
        self._past: deque[tuple[float, Appearance]] = deque(maxlen=_PAST_SAMPLES)
        self._in_smoke = False
        self._before_smoke: _Reference | None = None  # None if the scene began in smoke
        self._scene_start = self._began = self._last_sign = self._last_unsure = 0.0  # times

    def update(self, outputs: Outputs, picture: Image, view: View, time: float | None) -> Smoke:
        """`picture` is of the field of view. `time` is None for a still.

        A reading that is valid in an obstructed view says that smoke is the obstruction.
        """
        probability, level = network_reading(outputs, self._thresholds)
        if time is None:
            dense = probability >= LIKELY and level >= DENSE_LEVEL
            return Smoke(probability, level, _is_valid(view, dense))
        return self.judge(probability, level, lambda: measure(picture), view, time)

    def judge(
        self,
        probability: float,
        level: float,
        look: Callable[[], Appearance],
        view: View,
        time: float,
    ) -> Smoke:
        """`update`, for a frame of a stream. `look` measures its picture."""
        likely = probability >= self._fitted.onset_probability
        seen = self._appearance(look, likely, time)
        self._follow_scene(seen, view, time)
        sure = probability >= self._fitted.sure_probability and level >= self._fitted.sure_level
        if not sure:
            self._last_unsure = time
        reference = self._before_smoke if self._in_smoke else self._recent_reference(seen, time)
        veil = self._veil(seen, reference)
        mist = self._mist(seen, reference, level) if view is View.OK else 0.0
        onset = mist or (likely and veil >= self._fitted.onset_veil)
        if self._in_smoke:
            # Until it is established, smoke needs its full sign: motion blurs a frame or two.
            established = time - self._began > _ESTABLISHED_S
            still_veiled = reference is None or veil >= self._fitted.onset_veil / 3
            if onset or sure or (established and probability >= LIKELY / 2 and still_veiled):
                self._last_sign = time
            self._in_smoke = time - self._last_sign <= _RELEASE_S * established
        elif onset:
            self._begin(reference, time)
        elif sure and self._confirms_sure_answer(level, seen, time):
            self._begin(None, time)

        if not self._in_smoke:
            self._remember(seen, time)
            level = min(level, _share(veil))
            return Smoke(min(probability, _UNLIKELY), level, view.allows_smoke)
        if mist:
            probability = max(probability, _share(3 * mist))
            level = max(level, _share(mist / 2))  # a bright glow about doubles the loss of contrast
        return Smoke(probability, level, _is_valid(view, probability >= LIKELY))

    def _appearance(self, look: Callable[[], Appearance], likely: bool, time: float) -> Appearance:
        is_steady = time - self._began > _ESTABLISHED_S if self._in_smoke else not likely
        if not (is_steady and self._measured and 0 <= time - self._measured[0] < _MEASURE_S):
            self._measured = time, look()
        return self._measured[1]

    def _follow_scene(self, seen: Appearance, view: View, time: float) -> None:
        """Forgets everything at a cut, after a gap, and outside the body."""
        last, self._last = self._last, (time, seen)
        continues = (
            last is not None
            and 0 <= time - last[0] <= _MAX_GAP_S
            and seen.pattern @ last[1].pattern >= _SAME_SCENE
        )
        if not continues or view is View.OUT_OF_BODY:
            self._recent.clear()
            self._past.clear()
            self._in_smoke = False
            self._scene_start = self._last_unsure = time

    def _begin(self, reference: _Reference | None, time: float) -> None:
        self._in_smoke, self._before_smoke = True, reference
        self._began = self._last_sign = time

    def _remember(self, seen: Appearance, time: float) -> None:
        for samples, period in ((self._recent, _SAMPLE_S), (self._past, _PAST_SAMPLE_S)):
            if not samples or time - samples[-1][0] >= period:
                samples.append((time, seen))
        # By count, not by age: right after smoke, the reference is still the view before it.
        if len(self._recent) > _RECENT_S / _SAMPLE_S:
            self._recent.popleft()

    def _recent_reference(self, seen: Appearance, time: float) -> _Reference | None:
        """None while the view is new: a camera that turns to smoother tissue sees no veil."""
        return _reference_of(
            [
                sample
                for when, sample in self._recent
                if time - when >= _MIN_AGE_S and seen.pattern @ sample.pattern >= _SAME_VIEW
            ]
        )

    def _veil(self, seen: Appearance, reference: _Reference | None) -> float:
        if reference is None:
            return 0.0
        lost = reference.detail - seen.detail
        lifted = self._fitted.darkness_weight * (seen.darkness - reference.darkness)
        return min(lost + lifted, 2 * lost)  # a change of colour alone is no veil

    def _mist(self, seen: Appearance, reference: _Reference | None, level: float) -> float:
        """The optical depth of a veil too strong to be anything else, or 0."""
        if reference is None:
            return 0.0
        lost = reference.detail - seen.detail
        not_blur = reference.relief - seen.relief >= lost / 2  # blur keeps coarse contrast
        needed = self._fitted.mist_veil / (2 if self._in_smoke or level >= _HAZY_LEVEL else 1)
        return lost if lost >= needed and not_blur else 0.0

    def _confirms_sure_answer(self, level: float, seen: Appearance, time: float) -> bool:
        """For smoke whose onset was not seen: it came first, came slowly, or the camera moved."""
        if time - self._scene_start <= _NEW_SCENE_S:
            return True
        if time - self._last_unsure < _SURE_FOR_S:
            recent = _reference_of([sample for _, sample in self._recent])
            return self._veil(seen, recent) >= self._fitted.onset_veil
        past = _reference_of([sample for _, sample in self._past])
        return level >= DENSE_LEVEL or self._veil(seen, past) >= self._fitted.onset_veil


def _share(optical_depth: float) -> float:
    return 1 - math.exp(-max(optical_depth, 0.0))


def _is_valid(view: View, smoke_explains_it: bool) -> bool:
    return view.allows_smoke or (view is View.OBSTRUCTED and smoke_explains_it)
