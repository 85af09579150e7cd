"""Finds a bag's files and reads their messages, even if the recorder did not finish them."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml
import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from surg_perception.camera.encodings import MAX_PIXELS
from surg_perception.errors import FrameError, UserError, one_line
from surg_perception.messages.images import Message
from surg_perception.sources.bag_storage import Mcap, Ros1, Sqlite, Topic
from surg_perception.sources.bag_video import VIDEO_DEFINITIONS
from surg_perception.sources.stills import natural_order

_STORAGES: dict[str, type[Mcap | Sqlite | Ros1]] = {".mcap": Mcap, ".db3": Sqlite, ".bag": Ros1}
_SUFFIXES = (*_STORAGES, ".zstd", ".active")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_MESSAGE_BYTES = 8 * MAX_PIXELS + 2**16  # 16-bit RGBA at 8K
_STANDARD_TYPES = {"cdr": Stores.ROS2_JAZZY, "ros1": Stores.ROS1_NOETIC}


class Entry(NamedTuple):
    topic: str
    type: str
    recorded_ns: int
    message: Callable[[], Message]  # raises FrameError


def bag_files(path: Path) -> list[Path]:
    """In order. Empty when the path is no bag."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _SUFFIXES else []
    names = {p.name for p in path.iterdir() if p.suffix in _SUFFIXES and p.name[0] != "."}
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # only a finished bag has this
        listed = yaml.safe_load((path / "metadata.yaml").read_bytes())
        names |= {
            Path(n).name for n in listed["rosbag2_bagfile_information"]["relative_file_paths"]
        }
    # Playing a compressed bag leaves its files unpacked beside it.
    names -= {f"{name}.zstd" for name in names}
    return sorted((path / name for name in names), key=natural_order)


def list_topics(files: list[Path]) -> Counter[tuple[str, str]]:
    """Message counts by topic and type. `read_entries` reports a break in a later file."""
    counts: Counter[tuple[str, str]] = Counter()
    try:
        for path in files:
            with _opened(path) as storage:
                for topic, count in storage.counts().items():
                    is_ros = topic.serialization in _STANDARD_TYPES
                    kind = topic.type if is_ros else f"{topic.type} in {topic.serialization}"
                    counts[topic.name, kind] += count
    except UserError:
        if not counts:
            raise
    return +counts


def read_entries(files: list[Path], topics: Collection[str]) -> Iterator[Entry]:
    for path in files:
        with _opened(path) as storage:
            for topic, recorded_ns, data in storage.messages(topics):
                yield Entry(topic.name, topic.type, recorded_ns, partial(_message, topic, data))


@cache
def _standard_types(serialization: str) -> Any:
    return get_typestore(_STANDARD_TYPES[serialization])


@cache
def _types_for(topic: Topic) -> Any:
    store = _standard_types(topic.serialization)
    if topic.type not in store.types:
        # Bags may define one type differently, so each definition gets a store of its own.
        store = get_typestore(_STANDARD_TYPES[topic.serialization])
        types = get_types_from_msg(topic.definition or VIDEO_DEFINITIONS[topic.type], topic.type)
        store.register({name: fields for name, fields in types.items() if name not in store.types})
    return store


def _message(topic: Topic, data: bytes) -> Message:
    try:
        if data[:4] == _ZSTD_MAGIC:
            if zstandard.frame_content_size(data) > _MAX_MESSAGE_BYTES:
                raise FrameError("it would unpack to more than an 8K frame")
            data = zstandard.decompress(data, _MAX_MESSAGE_BYTES)
        store = _types_for(topic)
        is_ros1 = topic.serialization == "ros1"
        return (store.deserialize_ros1 if is_ros1 else store.deserialize_cdr)(data, topic.type)
    except Exception as error:  # bytes from a file can trip any part of a parser
        raise FrameError(f"damaged message: {one_line(error)}") from error


@contextmanager
def _opened(path: Path) -> Iterator[Mcap | Sqlite | Ros1]:
    try:
        with ExitStack() as stack:
            plain = path
            if path.suffix == ".active":
                raise ValueError("its recorder did not finish; `rosbag reindex` repairs that")
            if path.suffix == ".zstd":
                plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
                with path.open("rb") as packed, plain.open("wb") as unpacked:
                    zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
            yield _STORAGES[plain.suffix.lower()](plain)
    except Exception as error:  # a damaged bag fails in whichever library holds its storage
        raise UserError(f"cannot read the bag {path}: {one_line(error)}") from error
