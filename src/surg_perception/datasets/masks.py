"""Reads mask pictures however labelling tools saved them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin

from surg_perception.arrays import Mask
from surg_perception.errors import UserError

_MAX_SAMPLED = 100
_LABELS_TAG = "ignore_value"  # a PNG text chunk, which says that 255 is no object
_MAX_LABELS = 32  # a mask with more values has soft edges, or a JPEG's ringing


def read_binary(path: Path) -> Mask:
    """0 and 1, 0 and 255, colours, a clear background, or a JPEG's ringing: all become 0 and 1."""
    with PIL.Image.open(path) as stored:
        picture = PIL.ImageOps.exif_transpose(stored)
        if "A" in picture.mode:
            alpha = picture.getchannel("A")
            picture = picture.convert("RGB") if np.asarray(alpha).all() else alpha
        values = np.asarray(picture)
        threshold = 127 if stored.format == "JPEG" else 0
    return np.asarray(np.atleast_3d(values).max(axis=2) > threshold, np.uint8)


def read_classes(path: Path) -> Mask:
    with PIL.Image.open(path) as stored:
        picture = PIL.ImageOps.exif_transpose(stored)
        values = np.atleast_3d(np.asarray(picture))[..., : 1 if picture.mode == "LA" else 3]
    if (values != values[..., :1]).any():
        raise UserError(f"{path} holds colours, not class numbers")
    return np.asarray(values[..., 0], np.uint8)


def write_labels(path: Path, mask: Mask) -> None:
    """Tagged, since a mask of background and "ignore" alone looks like a black-and-white one."""
    text = PIL.PngImagePlugin.PngInfo()
    text.add_text(_LABELS_TAG, "255")
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(mask).save(path, pnginfo=text, compress_level=1)


def are_black_and_white(paths: Sequence[Path]) -> bool:
    """Whether these masks mark objects with 255. Beside numbered objects, 255 means "ignore"."""
    has_white = False
    for path in paths[:: len(paths) // _MAX_SAMPLED + 1]:
        with PIL.Image.open(path) as picture:
            if _LABELS_TAG in picture.info:
                return False
            counts = np.array(picture.convert("L").histogram())
        if 0 < np.count_nonzero(counts[1:255]) <= _MAX_LABELS and picture.format != "JPEG":
            return False
        has_white |= bool(counts[255])
    return has_white
