"""Identities for instruments. An id may be lost, but must never pass to another tool.

Lengths are shares of the field of view's width.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from surg_perception.arrays import Floats, Image, Point, Size
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.instruments.cells import as_mask, count_inside, meets_edge, positions
from surg_perception.instruments.instrument import STUB_LENGTH, UNKNOWN_TYPE, Instrument
from surg_perception.instruments.motion import Motion
from surg_perception.instruments.tip_filter import TipFilter
from surg_perception.instruments.tip_gate import TipGate, Verdict
from surg_perception.model.outputs import CELL_STRIDE
from surg_perception.tracking import LONGEST_GAP_S, cheapest_pairs

SLOTS = 16
_MAX_PAUSE_S = 10.0  # of the camera, through which an unmoved tool keeps its id
_MAX_FRAME_STEP_S = 0.3  # frames further apart than this say nothing of each other's tips
_RECENT_S = 0.15
_MAX_SHIFT = 0.12  # of a shaft's entry, and of its front between two frames
_MIN_COVER = 0.3  # of the smaller of two masks, by the other
_UNMOVED_IOU = 0.6
_LOST_COST = 0.08  # a track that was seen in the last frame has the first claim
_NO_MATCH = 10.0
_COASTING_S = 0.15  # hands turn back, so a prediction goes no further than this much of the motion
_CONFIRMED_AFTER = 3  # frames; a flicker is not worth remembering
_TYPE_MEMORY_S = 1.5


def slot_of(track_id: int) -> int:
    """From 1 to SLOTS. Tracks that exist at the same time have different slots."""
    return (track_id - 1) % SLOTS + 1


def _grid_of(picture: Image) -> Size:
    return picture.shape[1] // CELL_STRIDE, picture.shape[0] // CELL_STRIDE


class _Track:
    def __init__(self, track_id: int, found: Instrument, time: float) -> None:
        self.id, self.last, self.seen = track_id, found, time
        self.sightings = 0
        self.missing_s = 0.0  # in frames that did not show it; a camera's pause does not count
        self.gate = TipGate()
        self._has_shaft = False
        self._filter: TipFilter | None = None
        self._type_votes: dict[str, float] = {}

    def cost(self, found: Instrument, time: float, width: float, grid: Size) -> float:
        """Of giving `found` this id. The rear counts most: tips cross, but trocars stay put."""
        before, now = self.last.outline, found.outline
        rear = math.dist(before.rear, now.rear) / width
        front = math.dist(before.front, now.front) / width
        shared = count_inside(found.cells, as_mask(self.last.cells, grid))
        areas = len(self.last.cells), len(found.cells)
        iou, cover = shared / (sum(areas) - shared), shared / min(areas)
        same_type = found.type == self.last.type
        if time - self.seen <= _RECENT_S or (
            not self.missing_s and time - self.seen <= _MAX_FRAME_STEP_S
        ):
            can_match = cover >= _MIN_COVER or max(rear, front) <= _MAX_SHIFT
        elif time - self.seen - self.missing_s > LONGEST_GAP_S:  # the camera has paused
            can_match = iou >= _UNMOVED_IOU and same_type
        elif math.dist(before.rear, before.front) < STUB_LENGTH * width:
            can_match = cover >= _MIN_COVER and same_type
        else:
            types_agree = same_type or UNKNOWN_TYPE in (found.type, self.last.type)
            can_match = iou >= _UNMOVED_IOU or (
                rear <= _MAX_SHIFT and cover >= _MIN_COVER and types_agree
            )
        cost = rear + 0.5 * front + 0.5 * (1 - iou) + _LOST_COST * bool(self.missing_s)
        return cost if can_match else _NO_MATCH

    def update(
        self,
        found: Instrument,
        time: float,
        field: FieldOfView,
        picture: Image,
        motion: Motion | None,
    ) -> Instrument:
        grid = _grid_of(picture)

        def carry(point: Point) -> Point | None:
            if motion is None or self.missing_s:
                return None
            columns, rows = positions(self.last.cells, grid)
            return motion.carry(point, np.transpose(field.to_frame(columns, rows, grid)))

        verdict = Verdict(found.tip, found.tip_score, found.why_no_tip)
        length = math.dist(found.outline.rear, found.outline.front) / field.size[0]
        self._has_shaft = (
            self._has_shaft or length >= STUB_LENGTH or meets_edge(found.cells, picture, grid)
        )
        if not self._has_shaft:  # a clip, a needle or a glint
            verdict = Verdict(None, found.tip_score, "no shaft leads to it")
        tip, score, why_no_tip = self.gate.update(verdict, time, field.size[0], carry)
        if tip is None:
            self._filter = None
        elif self._filter is None or time - self._filter.time > _MAX_FRAME_STEP_S:
            self._filter = TipFilter(tip, time)
        else:
            self._filter.update(tip, time, field.size[0])
        self.last = replace(
            found,
            track_id=self.id,
            type=self._vote(found.type, time),
            tip=self._filter.position if self._filter else None,
            velocity=self._filter.velocity if self._filter else None,
            direction=(found.direction or self.last.direction) if tip else None,
            tip_score=score,
            why_no_tip=why_no_tip,
        )
        self.seen, self.sightings, self.missing_s = time, self.sightings + 1, 0.0
        return self.last

    def _vote(self, kind: str, time: float) -> str:
        kept = math.exp((self.seen - time) / _TYPE_MEMORY_S)
        self._type_votes = votes = {name: kept * n for name, n in self._type_votes.items()}
        votes[kind] = votes.get(kind, 0.0) + 1
        return max(votes, key=votes.__getitem__)

    def predict(self, time: float) -> Instrument:
        tip, (vx, vy) = self.last.tip, self.last.velocity or (0, 0)
        seconds = _COASTING_S * -math.expm1((self.seen - time) / _COASTING_S)
        tip = tip and (tip[0] + vx * seconds, tip[1] + vy * seconds)
        reason = "only predicted"
        return replace(
            self.last,
            label=0,
            tip=tip,
            tip_score=0.0,
            velocity=None,
            why_no_tip=reason,
            why_no_pose=reason,
        )


class InstrumentTracker:
    """An id is never used twice, so that a consumer cannot be handed another tool."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._new_ids = itertools.count(1)
        self._time = -math.inf
        self._picture: Image | None = None
        self._field: FieldOfView | None = None

    def recent_cells(self, time: float) -> list[Floats]:
        """Of the confirmed tracks that were seen just now."""
        return [
            track.last.cells
            for track in self._tracks
            if track.sightings >= _CONFIRMED_AFTER and 0 <= time - track.seen <= _RECENT_S
        ]

    def follow(
        self, found: list[Instrument], time: float, picture: Image, field: FieldOfView
    ) -> tuple[list[Instrument], list[Instrument]]:
        """The instruments with their tracks, and those that are only predicted.

        `picture` is the field of view at the network's size.
        """
        step = time - self._time
        is_continuous = 0 <= step <= _MAX_FRAME_STEP_S
        tracks = self._tracks if 0 <= step <= _MAX_PAUSE_S else []
        grid = _grid_of(picture)
        costs = [[t.cost(tool, time, field.size[0], grid) for t in tracks] for tool in found]
        matches = cheapest_pairs(costs, _NO_MATCH)

        lost = [track for index, track in enumerate(tracks) if index not in matches.values()]
        for track in lost:
            track.missing_s += step
        lost = [
            t
            for t in lost
            if t.sightings >= _CONFIRMED_AFTER and t.missing_s <= LONGEST_GAP_S + 1e-6
        ]
        lost = lost[: SLOTS - len(found)]
        taken = {slot_of(t.id) for t in (*lost, *(tracks[index] for index in matches.values()))}
        seen = [
            tracks[matches[row]] if row in matches else _Track(self._new_id(taken), tool, time)
            for row, tool in enumerate(found)
        ]
        motion = None
        if not is_continuous:  # the frame is judged as a still is
            for track in seen:
                track.gate = TipGate(is_confirmed=True)
        elif self._picture is not None and field == self._field:
            motion = Motion(self._picture, picture, field)
        self._tracks, self._time, self._picture, self._field = seen + lost, time, picture, field
        return (
            [
                t.update(tool, time, field, picture, motion)
                for t, tool in zip(seen, found, strict=True)
            ],
            [track.predict(time) for track in lost],
        )

    def _new_id(self, taken_slots: set[int]) -> int:
        track_id = next(i for i in self._new_ids if slot_of(i) not in taken_slots)
        taken_slots.add(slot_of(track_id))
        return track_id
