"""Picks the frames of a recording that are worth labelling: varied ones that the model doubts."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePath

import cv2
import numpy as np
from tqdm import tqdm

from surg_perception.arrays import Floats, Image
from surg_perception.camera.field_of_view import shrink
from surg_perception.datasets.naming import split_named
from surg_perception.errors import FrameError, UserError
from surg_perception.files import printable
from surg_perception.instruments.instrument import UNKNOWN_TYPE
from surg_perception.perceiver import Perceiver
from surg_perception.result import FrameResult
from surg_perception.sources.prefetch import prefetch
from surg_perception.sources.recording import Recording
from surg_perception.view.status import View

_SPACING_S = 0.25
_MAX_UNSPACED_FRAMES = 100  # of a shorter recording, such as a folder of stills, none is skipped
_MAX_CAUSES = 20


@dataclass(order=True)
class Candidate:
    priority: float
    case: str
    index: int
    uncertainty: float = field(compare=False)
    is_obstructed: bool = field(compare=False)
    thumbnail: Floats = field(compare=False)  # to judge how alike two frames are
    jpeg: bytes = field(compare=False)

    @property
    def name(self) -> str:
        """A path from which the dataset readers tell its case."""
        return f"{self.case}/{self.case}_{self.index:06d}.jpg"


def case_name(recording: PurePath, taken: Collection[str]) -> str:
    stem = printable("_".join(recording.parts)).replace("\\", "")
    is_split = stem.isalpha() and split_named(stem)  # test.mp4's frames are for training too
    numbered = (f"{stem}-{number}" if number > 1 or is_split else stem for number in count(1))
    return next(name for name in numbered if name not in taken)


def sample_frames(
    recording: Recording, perceiver: Perceiver, size: int, case: str, obstructed: bool = False
) -> tuple[list[Candidate], list[str]]:
    """A random sample of the frames that pass the privacy gate, and what went wrong with others.

    Uncertain frames are likelier. With `obstructed`, frames that the model calls so fill any room
    that is left.
    """
    pool: list[Candidate] = []
    problems: Counter[str] = Counter()
    rng, perceiver = np.random.default_rng(0), perceiver.fresh()
    with closing(prefetch(_spaced_frames(recording, case, problems))) as frames:
        for index, stamp, image in frames:
            try:
                result = perceiver.process(image, stamp)
            except FrameError as error:
                problems[f"skipped: {error}"] += 1
                continue
            if result.error:
                problems[f"the model failed: {result.error}"] += 1
            is_obstructed = result.view is View.OBSTRUCTED
            is_usable = result.view.allows_detections or (obstructed and is_obstructed)
            if not (result.picture_allowed and is_usable):
                continue
            uncertainty = _uncertainty(result)
            # Weighted reservoir sampling (Efraimidis and Spirakis 2006).
            priority = rng.random() ** (1 / uncertainty) - is_obstructed
            if len(pool) < size or priority > pool[0].priority:
                keep = heapq.heappush if len(pool) < size else heapq.heapreplace
                pictures = _thumbnail(image), encode_jpeg(image)
                keep(pool, Candidate(priority, case, index, uncertainty, is_obstructed, *pictures))
    causes = problems.most_common(_MAX_CAUSES)
    return pool, [cause if times == 1 else f"{cause} ({times} frames)" for cause, times in causes]


def most_varied(pool: Sequence[Candidate]) -> Iterator[Candidate]:
    """Each next frame is the most uncertain, weighed by how unlike the earlier ones it is."""
    thumbnails = np.array([candidate.thumbnail for candidate in pool])
    uncertainties = np.array([candidate.uncertainty for candidate in pool])
    distances = np.full(len(pool), 1e3)
    while distances.any():
        best = int((distances * uncertainties).argmax())
        yield pool[best]
        distances = np.minimum(distances, np.linalg.norm(thumbnails - thumbnails[best], axis=1))


def _spaced_frames(
    recording: Recording, name: str, problems: Counter[str]
) -> Iterator[tuple[int, float, Image]]:
    is_short = recording.count is not None and recording.count <= _MAX_UNSPACED_FRAMES
    spacing, last = 0 if is_short else _SPACING_S, -np.inf
    try:
        frames = tqdm(recording.frames(), name, recording.count, unit="frame", disable=None)
        for index, frame in enumerate(frames):
            if not 0 <= frame.stamp - last < spacing:
                try:
                    yield index, frame.stamp, frame.decode()
                    last = frame.stamp
                except FrameError as error:
                    problems[f"skipped: {error}"] += 1
    except UserError as error:
        problems[str(error)] += 1


def _uncertainty(result: FrameResult) -> float:
    doubts = [3 * (1 - piece.score) for piece in result.gauze] + [
        3 * (1 - tool.score) + 0.2 * (tool.tip is None) + 0.2 * (tool.type == UNKNOWN_TYPE)
        for tool in result.instruments
    ]
    return 0.3 + sum(doubts) + (0.5 - abs(result.smoke.probability - 0.5))


def _thumbnail(image: Image) -> Floats:
    small = cv2.resize(shrink(image, (128, 96)), (16, 12), interpolation=cv2.INTER_AREA)
    return small.ravel() / 255


def encode_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
