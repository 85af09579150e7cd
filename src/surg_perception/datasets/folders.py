"""images/, beside folders of masks with the same names. Without masks, unlabelled frames."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from surg_perception.arrays import Mask
from surg_perception.datasets.manifest import CLASSES_FILE, Record
from surg_perception.datasets.masks import read_binary, read_classes
from surg_perception.datasets.naming import frame_row
from surg_perception.datasets.options import OPTIONS_FILE, DatasetOptions
from surg_perception.datasets.orientation import picture_sizes, reader_for_labels
from surg_perception.errors import UserError
from surg_perception.files import read_lines
from surg_perception.sources.stills import pictures_in

_TASKS = ("instruments", "gauze", "scene")
# Where the tools that are not supported keep their labels, relative to the folder of images/.
_OTHER_LABELS = (
    "[lL]abel*/*",
    "[aA]nnotation*",
    "result.json",
    "images/**/*.json",
    "images/**/*.xml",
    "images/**/*.txt",
)


def read_folders(folder: Path, options: DatasetOptions) -> list[Record]:
    records = []
    for images in sorted({*folder.glob("images"), *folder.glob("*/images")}):
        mask_folders = _find_mask_folders(images, options)
        classes = tuple(read_lines(folder / CLASSES_FILE)) if "scene" in mask_folders else ()
        masks = {task: _by_name(mask_folder) for task, mask_folder in mask_folders.items()}
        for image in pictures_in(images, images.rglob("*")):
            key = str(image.relative_to(images).with_suffix(""))
            names, made = {}, dict[str, Callable[[], Mask]]()
            for task, found in masks.items():
                if key not in found:
                    raise UserError(f"{image} has no mask in {mask_folders[task]}")
                names[task] = str(found[key].relative_to(folder))
                read = read_classes if task == "scene" else read_binary
                made[names[task]] = partial(read, found[key])
                _, size = picture_sizes(found[key])
                made |= reader_for_labels(folder, str(image.relative_to(folder)), size)
            row = frame_row(folder, image).model_copy(update=names)
            records.append(Record(folder, row, [], [], made, classes))
    return records


def _find_mask_folders(images: Path, options: DatasetOptions) -> dict[str, Path]:
    mask_folders = {
        task: images.with_name(task) for task in _TASKS if images.with_name(task).is_dir()
    }
    if images.with_name("masks").is_dir():
        if options.masks is None:
            raise UserError(
                "rename masks/ to instruments/, gauze/ or scene/, or say which it is with "
                f"`masks:` in {OPTIONS_FILE}"
            )
        mask_folders[options.masks] = images.with_name("masks")
    others = (path for pattern in _OTHER_LABELS for path in images.parent.glob(pattern))
    if not mask_folders and (unread := next(others, None)):
        raise UserError(
            f"cannot read labels such as {unread}: export COCO, or YOLO with its data.yaml or "
            f"{CLASSES_FILE}, or put masks in instruments/, gauze/ or scene/"
        )
    return mask_folders


def _by_name(mask_folder: Path) -> dict[str, Path]:
    return {
        str(path.relative_to(mask_folder).with_suffix("")).removesuffix("_mask"): path
        for path in pictures_in(mask_folder, mask_folder.rglob("*"))
    }
