"""One sitting at the labelling page: frames, labels, and training in the background."""

import logging
import threading
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from surg_perception.adaptation.editor import Edit, Editor
from surg_perception.adaptation.footage import Footage
from surg_perception.adaptation.labels import LabelFolder
from surg_perception.adaptation.outcome import Outcome
from surg_perception.adaptation.run import Job, Unlabelled, adapt
from surg_perception.datasets.layouts import read_dataset
from surg_perception.errors import UserError, one_line
from surg_perception.training.teaching.tools import Outliner

_LOGGER = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    stage: str = ""  # empty unless it is training
    progress: float = 0.0
    error: str = ""
    outcome: Outcome | None = None


class _StoppedError(Exception):
    pass


def add_frames(
    folder: LabelFolder, footage: Footage, wanted: int, cases: list[str] | None = None
) -> int:
    """Returns how many there were."""
    picked = footage.to_label(wanted, {frame.name for frame in folder.frames}, cases)
    folder.save()  # first, so that a folder with pictures is always one that can be reopened
    for frame in picked:
        folder.add(frame.name, frame.jpeg)
    folder.save()
    return len(picked)


class Session:
    def __init__(
        self, job: Job, folder: LabelFolder, footage: Footage, sam: Outliner, out: Path
    ) -> None:
        self.job, self.folder, self.editor = job, folder, Editor(folder, sam, job.perceiver)
        self._footage, self._sam, self._out = footage, sam, out
        self.status = Status()
        self.finished = threading.Event()  # the user is done with the page
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def next_model(self) -> Path:
        """The folder that was asked for, or OUT-2 and so on once that holds a model."""
        out = self._out
        paths = (out.with_name(f"{out.name}-{n}") if n > 1 else out for n in count(1))
        return next(p for p in paths if not p.exists() or (p.is_dir() and not any(p.iterdir())))

    def edit(self, edit: Edit) -> int:
        self._require_idle()
        return self.editor.apply(edit)

    def more_frames(self, wanted: int) -> None:
        with self.editor.lock:
            self._require_idle()
            if not add_frames(self.folder, self._footage, wanted):
                raise UserError("the recordings have no other frames to offer")

    def train(self) -> None:
        with self.editor.lock:
            self._require_idle()
            self.status = Status("Reading the recordings")
            self._stop.clear()
            self._thread = threading.Thread(target=self._train)
            self._thread.start()

    def stop(self) -> None:
        """Ends any training, and waits for that."""
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _require_idle(self) -> None:
        if self.status.stage:
            raise UserError("it is training: wait, or stop it")

    def _train(self) -> None:
        try:
            labelled = {frame.name for frame in self.folder.frames if frame.is_labelled}
            others = Unlabelled(self._footage.to_carry(labelled), self._sam)
            dataset = read_dataset(self.folder.path)
            outcome = adapt(self.job, dataset, others, self.next_model, self._report)
        except _StoppedError:
            self.status = Status()
        except Exception as error:  # whatever it is, the page must hear of it
            _LOGGER.error("training failed: %s", error, exc_info=not isinstance(error, UserError))
            self.status = Status(error=one_line(error))
        else:
            print(outcome.report(), flush=True)
            self.status = Status(outcome=outcome)

    def _report(self, stage: str, progress: float) -> None:
        if self._stop.is_set():
            raise _StoppedError
        self.status = replace(self.status, stage=stage, progress=progress)
