"""ONNX Runtime on the processor."""

import os

import numpy as np
import onnxruntime

from surg_perception.arrays import Image
from surg_perception.model.bundle import Bundle
from surg_perception.model.outputs import Outputs

_MOST_THREADS = 4  # the layers are too small to keep more busy


class CpuBackend:
    def __init__(self, bundle: Bundle) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
        # Threads that spin while they wait would take the cores from the camera and the controller.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            bundle.onnx.read_bytes(), options, providers=["CPUExecutionProvider"]
        )

    def infer(self, rgb: Image) -> Outputs:
        images = np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)
        heads = self._session.run(None, {"images": images})
        return Outputs(*(head[0] for head in heads))


create = CpuBackend
