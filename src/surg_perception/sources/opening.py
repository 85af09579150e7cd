"""Any recording, by its path."""

from dataclasses import replace
from pathlib import Path

from surg_perception.errors import UserError
from surg_perception.parameters.source import is_camera
from surg_perception.sources.bag import Bag
from surg_perception.sources.bag_files import bag_files
from surg_perception.sources.recording import Recording
from surg_perception.sources.stereo import PACKINGS, find_packing, paired, split
from surg_perception.sources.stills import open_frame_folder
from surg_perception.sources.video import open_video

NO_RIGHT = "none"


def open_recording(path: Path, topic: str | None = None, right: str | None = None) -> Recording:
    """`topic` chooses a bag's camera.

    `right` is a topic, a second recording, "side-by-side", "top-bottom" or "none". Without it, a
    right camera is looked for among a bag's topics, and then within the frames.
    """
    left, bag = _open_camera(path, topic)
    if right == NO_RIGHT:
        return left
    if right in PACKINGS:
        return split(left, str(right))
    if bag and (right := right or bag.right_of(left.topic)):
        return paired(left, bag.camera(right))
    if right:
        # A bare name may stand for a file beside each of several recordings.
        beside = path.expanduser().parent / right
        second = beside if beside.exists() and not Path(right).exists() else Path(right)
        return paired(left, _open_camera(second, None)[0])
    if packing := find_packing(left):
        note = f"read as {packing} stereo, so results are the left eye's (`--right none`: whole)"
        return replace(split(left, packing), notes=(note,))
    return left


def _open_camera(path: Path, topic: str | None) -> tuple[Recording, Bag | None]:
    if is_camera(str(path)):
        raise UserError("that is a camera, not a recording; record it with `run --console`")
    path = path.expanduser()
    if not path.exists():
        raise UserError(f"no such recording: {path}")
    if path.name == "metadata.yaml":
        path = path.parent
    if files := bag_files(path):
        bag = Bag(path, files)
        return bag.camera(topic), bag
    return open_frame_folder(path) if path.is_dir() else open_video(path), None
