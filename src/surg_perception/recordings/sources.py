"""Any recording, by its path."""

from pathlib import Path

from surg_perception.errors import UserError
from surg_perception.recordings.bag import BAG_SUFFIXES, open_bag
from surg_perception.recordings.recording import Recording
from surg_perception.recordings.stills import open_frame_folder
from surg_perception.recordings.video import open_video


def open_recording(path: Path, topic: str | None = None) -> Recording:
    """`topic` chooses the camera in a bag that has several."""
    path = path.expanduser()
    if not path.exists():
        raise UserError(f"no such recording: {path}")
    if path.suffix in BAG_SUFFIXES or (path / "metadata.yaml").exists():
        return open_bag(path, topic)
    return open_frame_folder(path) if path.is_dir() else open_video(path)
