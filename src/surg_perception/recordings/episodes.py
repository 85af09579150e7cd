"""Stretches of time in which something held."""


class Episodes:
    def __init__(self) -> None:
        self.spans: list[list[float]] = []
        self._holding = False

    def note(self, time: float, holds: bool) -> None:
        time = round(time, 2)
        if self._holding:
            self.spans[-1][1] = time
        elif holds:
            self.spans.append([time, time])
        self._holding = holds


def describe(spans: list[list[float]]) -> str:
    return ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in spans) or "never"
