"""How much evacuation a smoke level asks for. Safety is the guard's job, not this one's."""

import numpy as np

from surg_perception.evacuation.settings import ControllerSettings
from surg_perception.smoke.reading import Smoke


class SmokeLaw:
    """Idle, then confirming, then evacuating until the run-on has passed."""

    def __init__(self, settings: ControllerSettings) -> None:
        self._settings = settings
        self._smoky_since: float | None = None
        self._hold_until: float | None = None  # None while idle

    def interrupt(self) -> None:
        """Smoke seen before and after a gap in the readings is not one confirmed stretch."""
        self._smoky_since = None

    def demand(self, now: float, smoke: Smoke, seen: float) -> float:
        """In L/min. `seen` is when the reading came: one reading cannot confirm itself."""
        settings = self._settings
        if self._hold_until is not None and now > self._hold_until:
            self._hold_until = None
        if smoke.probability < settings.start_probability or smoke.level < settings.start_level:
            self._smoky_since = None
        elif self._smoky_since is None:
            self._smoky_since = seen
        elif self._hold_until is None and seen - self._smoky_since >= settings.confirm_s:
            self._hold_until = now + settings.min_on_s
        if self._hold_until is None:
            return 0.0
        if (
            smoke.probability >= settings.start_probability / 2
            and smoke.level >= settings.stop_level
        ):
            self._hold_until = max(self._hold_until, now + settings.run_on_s)
        levels = settings.stop_level, settings.full_level
        flows = settings.min_flow_l_per_min, settings.max_flow_l_per_min
        return float(np.interp(smoke.level, levels, flows))
