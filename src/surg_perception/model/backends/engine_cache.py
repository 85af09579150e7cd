"""Raw TensorRT engines on disk. Torch-TensorRT's own cache would load pickles."""

import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


def engine_path(*key: object) -> Path:
    """Where the engine for everything in `key` lives."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return cache / "surg_perception" / f"{name}.engine"


def read_engine(path: Path) -> bytes | None:
    """None when it is absent or damaged: TensorRT does not check what it is given."""
    if not path.exists():
        return None
    stored = path.read_bytes()
    digest, engine = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    return engine if hashlib.sha256(engine).digest() == digest else None


def write_engine(path: Path, engine: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
        file.write(hashlib.sha256(engine).digest() + engine)
    Path(file.name).replace(path)
