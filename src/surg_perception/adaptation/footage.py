"""The frames of a rig's recordings: some to label, and others to carry the labels to."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import cv2

from surg_perception.arrays import Image
from surg_perception.camera.encodings import decode_file
from surg_perception.datasets.picking import (
    Candidate,
    case_name,
    encode_jpeg,
    most_varied,
    sample_frames,
)
from surg_perception.errors import UserError
from surg_perception.files import printable
from surg_perception.perceiver import Perceiver
from surg_perception.sources.names import absolute, name_recordings
from surg_perception.sources.opening import open_recording

_LOGGER = logging.getLogger(__name__)
_CANDIDATES = 150  # in all
_MIN_CANDIDATES = 10  # of each recording
_MAX_CARRIED = 40
_CARRIED_SIDE = 960  # training shrinks a larger picture anyway


class Footage:
    """The recordings are read when frames are first asked for, through the privacy gate.

    `cases` names each recording that is known already, by its path, and gains the others.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        perceiver: Perceiver,
        cases: dict[str, str],
        topic: str | None = None,
        right: str | None = None,
    ) -> None:
        self._perceiver = perceiver
        self._recordings = {}
        self.new_cases: list[str] = []
        for name, path in name_recordings(paths).items():
            recording, key = open_recording(path, topic, right), printable(str(absolute(path)))
            for text in recording.notes:
                _LOGGER.info(printable(f"{path}: {text}"))
            if key not in cases:
                cases[key] = case_name(name, cases.values())
                self.new_cases.append(cases[key])
            self._recordings[cases[key]] = recording

    def to_label(
        self, wanted: int, taken: Collection[str], cases: Collection[str] | None = None
    ) -> list[Candidate]:
        """The most varied frames that are not `taken`, in the order in which they were recorded."""
        left = (c for c in self._ranked if c.name not in taken and (not cases or c.case in cases))
        return sorted(islice(left, wanted), key=lambda frame: (frame.case, frame.index))

    def to_carry(self, taken: Collection[str] = ()) -> list[Image]:
        left = (c for c in self._ranked if c.name not in taken and not c.is_obstructed)
        return [_shrunk(decode_file(frame.jpeg)) for frame in islice(left, _MAX_CARRIED)]

    @cached_property
    def _ranked(self) -> list[Candidate]:
        pool: list[Candidate] = []
        size = max(_CANDIDATES // len(self._recordings), _MIN_CANDIDATES)
        troubles = []
        for case, recording in self._recordings.items():
            # On a new rig the model may take a good picture for an obstructed one.
            frames, problems = sample_frames(recording, self._perceiver, size, case, True)
            pool += frames
            troubles += [printable(f"{case}: {problem}") for problem in problems]
        if not pool:
            advice = "no frame shows a usable view"
            if self._perceiver.hides_pictures:
                advice += " from inside a body; on a bench, give --workspace bench"
            raise UserError(troubles[0] if troubles else advice)
        for trouble in troubles:
            _LOGGER.warning(trouble)
        usable = [frame for frame in pool if not frame.is_obstructed]
        obstructed = [frame for frame in pool if frame.is_obstructed]
        return [self._cropped(f) for group in (usable, obstructed) for f in _by_turns(group)]

    def _cropped(self, frame: Candidate) -> Candidate:
        if not (crop := self._perceiver.settings.crop):
            return frame
        x0, y0, x1, y1 = crop
        return replace(frame, jpeg=encode_jpeg(decode_file(frame.jpeg)[y0:y1, x0:x1]))


def _by_turns(pool: list[Candidate]) -> list[Candidate]:
    """The most varied first, from each recording in turn, so that none is left out."""
    turns: dict[str, Iterator[int]] = defaultdict(count)
    return sorted(most_varied(pool), key=lambda frame: next(turns[frame.case]))


def _shrunk(image: Image) -> Image:
    scale = min(_CARRIED_SIDE / max(image.shape), 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
