"""OpenVINO on the processor: BF16 where the processor computes in it, and FP32 elsewhere."""

import os
import threading

import cv2

from surg_perception.arrays import Image
from surg_perception.camera.field_of_view import FieldOfView, shrink
from surg_perception.model.backends.openvino_graph import read_model
from surg_perception.model.backends.openvino_runtime import openvino
from surg_perception.model.bundle import Bundle
from surg_perception.model.outputs import Analysis, Outputs

_MAX_THREADS = 4  # the layers are too small to keep more busy


class CpuBackend:
    """With `fp32`, it is the reference that other backends and precisions are compared with."""

    def __init__(self, bundle: Bundle, fp32: bool = False) -> None:
        core = openvino.Core()
        # On Arm, OpenVINO's own choice is FP16, which also sums in FP16 and so loses accuracy.
        has_bf16 = core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        self.precision = "bf16" if has_bf16 and not fp32 else "f32"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": (threads := thread_count()),
            "ENABLE_HYPER_THREADING": True,
            # Unpinned, two threads at times wait on one core. But where there are cores to spare,
            # pinning would make every process that runs a model compete for the same first ones.
            "ENABLE_CPU_PINNING": 1 < threads == len(os.sched_getaffinity(0)),
        }
        model = read_model(core, bundle.onnx)
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        self._bgr_planes = list(self._request.get_input_tensor().data[0, ::-1])
        self._input_size = bundle.description.architecture.input_size
        self._lock = threading.Lock()  # a request holds one frame at a time

    def analyse(self, image: Image, field: FieldOfView) -> Analysis:
        picture = shrink(field.crop(image), self._input_size)
        with self._lock:
            cv2.split(picture, self._bgr_planes)
            heads = self._request.infer().values()
        return Analysis(picture, Outputs(*(head[0] for head in heads)))


def thread_count() -> int:
    """OMP_NUM_THREADS lowers it, so that several processes can share a machine."""
    available = min(_MAX_THREADS, len(os.sched_getaffinity(0)))
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(asked) or available) if asked.isdecimal() else available


create = CpuBackend
