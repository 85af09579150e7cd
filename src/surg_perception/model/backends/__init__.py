"""Ways to run a bundle, behind one interface."""

import ctypes
import importlib.util
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

from surg_perception.arrays import Image
from surg_perception.camera.field_of_view import FieldOfView, shrink
from surg_perception.errors import UserError, one_line
from surg_perception.model.backends.self_check import check_frames, disagreements
from surg_perception.model.bundle import Bundle
from surg_perception.model.outputs import Analysis
from surg_perception.parameters.perception import BackendChoice

BEST_FIRST: tuple[BackendChoice, ...] = ("tensorrt", "cuda", "cpu")
_EAGER = "surg_perception.baselines.eager"
_LOGGER = logging.getLogger(__name__)


class Backend(Protocol):
    def analyse(self, image: Image, field: FieldOfView) -> Analysis:
        """Run the network on a frame's field of view."""


class SelfCheckError(UserError):
    """A backend runs, but its answers are wrong."""


@dataclass(frozen=True)
class OpenedBackend:
    backend: Backend
    name: str
    why: str

    def describe(self, bundle: Bundle) -> str:
        return f"model {bundle.description.name}, backend {self.name} ({self.why})"


def open_backend(bundle: Bundle, choice: BackendChoice = "auto") -> OpenedBackend:
    """`auto` takes the fastest backend that passes its self-check. A named one never falls back."""
    failures: dict[str, str] = {}
    wrong = False
    for name in BEST_FIRST if choice == "auto" else (choice,):
        try:
            backend = _create(name, bundle)
            _self_check(name, backend, bundle)
        except Exception as error:  # GPU stacks fail with every kind of exception
            failures[name] = one_line(error)
            wrong = isinstance(error, SelfCheckError)
            if wrong and choice == "auto":
                _LOGGER.warning("not using backend %s: %s", name, error)
        else:
            passed_over = "; ".join(_by_cause(failures)) or "the fastest there is"
            return OpenedBackend(backend, name, passed_over if choice == "auto" else "as asked")
    message = "cannot use backend " + "; ".join(_by_cause(failures))
    raise SelfCheckError(message) if wrong else UserError(message)


def reference_backend(bundle: Bundle) -> Backend:
    """FP32 on the CPU: what every other backend and precision must agree with."""
    # A GPU machine that runs a checkout may have PyTorch and no OpenVINO.
    if bundle.description.architecture.is_detector or not importlib.util.find_spec("openvino"):
        backend: Backend = _import(_EAGER).EagerBackend(bundle, "cpu")
    else:
        backend = _import(f"{__name__}.cpu").CpuBackend(bundle, fp32=True)
    return backend


def _by_cause(failures: dict[str, str]) -> Iterator[str]:
    for cause in dict.fromkeys(failures.values()):
        yield f"{' or '.join(name for name in failures if failures[name] == cause)}: {cause}"


def _create(name: str, bundle: Bundle) -> Backend:
    if name != "cpu":
        _require_driver()
    detector = bundle.description.architecture.is_detector
    if detector and name == "tensorrt":
        raise UserError("the papers' detectors run in PyTorch only")
    if detector:
        backend: Backend = _import(_EAGER).EagerBackend(bundle, name)
    else:
        backend = _import(f"{__name__}.{name}").create(bundle)
    return backend


def _import(name: str) -> ModuleType:
    """Backends are imported only when opened: each needs a large library that may be missing."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed (see docs/install.md)") from error


def _self_check(name: str, backend: Backend, bundle: Bundle) -> None:
    if name == "cpu":
        if not backend.analyse(*next(check_frames())).outputs.are_finite():
            raise SelfCheckError("the model's output is not finite")
        return
    reference, size = reference_backend(bundle), bundle.description.architecture.input_size
    for frame, field in check_frames():
        found = backend.analyse(frame, field)
        # A GPU resizes a little otherwise, so the CPU's network is given the GPU's picture.
        outputs = reference.analyse(found.picture, FieldOfView.whole(size)).outputs
        expected = Analysis(shrink(field.crop(frame), size), outputs)
        if causes := list(disagreements(found, expected)):
            raise SelfCheckError(f"it disagrees with the CPU on a test frame: {', '.join(causes)}")


def _require_driver() -> None:
    """Saves a machine without a GPU the seconds and the gigabyte that importing PyTorch takes."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UserError("no NVIDIA driver") from error
