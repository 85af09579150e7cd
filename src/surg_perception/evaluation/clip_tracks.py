"""Scores tips and identities on a clip against the labels of some of its frames."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator
from scipy.optimize import linear_sum_assignment

from surg_perception.arrays import Mask, Point
from surg_perception.datasets.manifest import Row, read_rows
from surg_perception.instruments.instrument import Instrument
from surg_perception.result import FrameResult
from surg_perception.tracking import cheapest_pairs

# Shares of the frame's width.
MAX_TIP_ERROR = 0.05
MAX_STEP = 0.08
_BODY_REACH = 0.02  # a labelled point this near a mask is on it
_LAGS = np.arange(-2, 3.01, 0.25)  # frames


class TrackRow(Row, frozen=True):
    """An instrument in a labelled frame. A row without a `tool` says that the frame has none."""

    clip: str
    frame: int = Field(ge=0)
    tool: str | None = None
    tip: Literal["visible", "hidden", "unsure"] = "unsure"
    tip_x: float = math.nan
    tip_y: float = math.nan
    body_x: float = math.nan
    body_y: float = math.nan

    @model_validator(mode="after")
    def _has_its_points(self) -> "TrackRow":
        if self.tool and math.isnan(self.body_x + self.body_y):
            raise ValueError("a tool needs body_x and body_y")
        if self.tip == "visible" and math.isnan(self.tip_x + self.tip_y):
            raise ValueError("a visible tip needs tip_x and tip_y")
        return self

    @property
    def point(self) -> Point:
        return self.tip_x, self.tip_y


def read_tracks(path: Path) -> dict[str, list[TrackRow]]:
    """By clip."""
    rows = defaultdict(list)
    for row in read_rows(path, TrackRow):
        rows[row.clip].append(row)
    return dict(rows)


class TrackScorer:
    def __init__(self, rows: Sequence[TrackRow]) -> None:
        self._labels: dict[int, list[TrackRow]] = {row.frame: [] for row in rows}
        for row in rows:
            self._labels[row.frame] += [row] if row.tool else []
        self._tips: list[dict[int, Point]] = []  # the valid ones of each frame, by track
        self._matches: list[tuple[TrackRow, int]] = []  # with the track's id
        self._counts: Counter[str] = Counter()
        self._width = 0

    def add(self, _time: float, result: FrameResult) -> None:
        tools, self._width = result.instruments, result.instrument_mask.shape[1]
        if (labels := self._labels.get(len(self._tips))) is not None:
            self._score_frame(labels, tools, result.instrument_mask)
        self._tips.append({tool.track_id: tool.tip for tool in tools if tool.tip})

    def _score_frame(self, labels: list[TrackRow], tools: list[Instrument], mask: Mask) -> None:
        costs = [[self._cost(label, tool, mask) for label in labels] for tool in tools]
        matches = cheapest_pairs(costs, 2.0)
        counts = self._counts
        counts["labelled_tools"] += len(labels)
        counts["found_tools"] += len(tools)
        counts["visible_tips"] += sum(label.tip == "visible" for label in labels)
        for row, tool in enumerate(tools):
            label = labels[matches[row]] if row in matches else None
            if label:
                self._matches.append((label, tool.track_id))
            if tool.tip and label is None:
                counts["valid_on_no_tool"] += 1
            elif tool.tip and label:
                counts[f"valid_when_{label.tip}"] += 1
                counts["valid_too_far"] += self._error(label, tool.tip) > MAX_TIP_ERROR

    def _error(self, label: TrackRow, tip: Point | None) -> float:
        """NaN where either is unknown."""
        is_known = tip is not None and label.tip == "visible"
        return math.dist(label.point, tip or (0, 0)) / self._width if is_known else math.nan

    def _cost(self, label: TrackRow, tool: Instrument, mask: Mask) -> float:
        """Under 2 if the mask covers the labelled body, or the tips agree."""
        x, y, reach = round(label.body_x), round(label.body_y), round(_BODY_REACH * self._width)
        near = mask[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        covered = np.count_nonzero(near == tool.label) / max(near.size, 1)
        return 2 - covered - 0.5 * (self._error(label, tool.tip) <= MAX_TIP_ERROR)

    def metrics(self) -> dict[str, Any]:
        counts = self._counts + self._identity_counts() + self._step_counts()
        return _summary(counts) | {"lag_frames": self._lag()}

    @staticmethod
    def pool(metrics: Sequence[dict[str, Any]]) -> dict[str, Any]:
        lags = [clip["lag_frames"] for clip in metrics if clip["lag_frames"] is not None]
        counts = sum((Counter(clip["counts"]) for clip in metrics), Counter[str]())
        return _summary(counts) | {"lag_frames": max(lags, default=None)}

    def _identity_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        last_track: dict[str | None, int] = {}
        last_tool: dict[int, str | None] = {}
        for label, track in self._matches:
            counts["id_switches"] += last_track.get(label.tool, track) != track
            counts["ids_passed_on"] += last_tool.get(track, label.tool) != label.tool
            last_track[label.tool], last_tool[track] = track, label.tool
        # IDF1 (Ristani et al. 2016) counts the matches of the best one-to-one naming.
        together = Counter((label.tool, track) for label, track in self._matches)
        table = np.array([[together[tool, track] for track in last_tool] for tool in last_track])
        if table.size:
            counts["same_identity"] = int(table[linear_sum_assignment(table, maximize=True)].sum())
        return counts

    def _step_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for frame, (before, after) in enumerate(zip(self._tips, self._tips[1:], strict=False)):
            for track in before.keys() & after.keys():
                counts["valid_steps"] += 1
                if math.dist(before[track], after[track]) > MAX_STEP * self._width:
                    counts["jumps"] += not self._really_moved(track, frame)
        return counts

    def _really_moved(self, track: int, frame: int) -> bool:
        """Whether the tool's labels on either side of the step are as far apart as a jump."""
        own = [label for label, theirs in self._matches if theirs == track]
        before = [label for label in own if label.frame <= frame][-1:]
        after = [label for label in own if label.frame > frame][:1]
        return any(
            a.tool == b.tool and self._error(a, b.point) > MAX_STEP for a in before for b in after
        )

    def _lag(self) -> float | None:
        """The delay by which the valid tips best fit the labels."""
        errors = []
        for label, track in self._matches:
            offsets = np.arange(_LAGS[0], _LAGS[-1] + 1, dtype=int)
            frames = [f for f in label.frame + offsets if 0 <= f < len(self._tips)]
            path = np.array([self._tips[f][track] for f in frames if track in self._tips[f]])
            if label.tip == "visible" and len(path) == len(offsets):
                xs, ys = (np.interp(_LAGS, offsets, axis) for axis in path.T)
                errors.append(np.hypot(xs - label.tip_x, ys - label.tip_y))
        if not errors:
            return None
        return float(_LAGS[np.minimum(errors, MAX_TIP_ERROR * self._width).mean(axis=0).argmin()])


def _summary(counts: Counter[str]) -> dict[str, Any]:
    def share(part: float, whole: float) -> float | None:
        return round(part / whole, 4) if whole else None

    valid = counts["valid_when_visible"] + counts["valid_on_no_tool"]
    return {
        "valid_tips_wrong": share(counts["valid_too_far"] + counts["valid_on_no_tool"], valid),
        "visible_tips_valid": share(counts["valid_when_visible"], counts["visible_tips"]),
        "valid_when_hidden": counts["valid_when_hidden"],
        "jumps_per_1000_steps": share(1000 * counts["jumps"], counts["valid_steps"]),
        "id_switches": counts["id_switches"],
        "ids_passed_on": counts["ids_passed_on"],
        "idf1": share(
            2 * counts["same_identity"], counts["labelled_tools"] + counts["found_tools"]
        ),
        "counts": dict(counts),
    }
