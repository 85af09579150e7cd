"""Changes to a network's graph at load time, which keep its results and save OpenVINO time."""

from pathlib import Path
from typing import Any

from surg_perception.model.backends.openvino_runtime import openvino

_ops = openvino.opset13


def read_model(core: Any, path: Path) -> Any:
    """The ONNX model, taking bytes: it converts them in the same pass that normalises them."""
    model = core.read_model(path)
    for node in model.get_ops():
        if node.get_type_name() == "HardSigmoid":
            openvino.utils.replace_node(node, _as_clamp(node))
        elif node.get_type_name() == "ReduceMean" and _averages_each_channel(node):
            openvino.utils.replace_node(node, _as_pooling(node))
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    return steps.build()


def _as_clamp(hard_sigmoid: Any) -> Any:
    """HardSigmoid runs alone and in FP32. Written out, it fuses into the convolution before it."""
    features, slope, offset = hard_sigmoid.input_values()
    return _ops.clamp(_ops.add(_ops.multiply(features, slope), offset), 0, 1)


def _averages_each_channel(mean: Any) -> bool:
    before, after = list(mean.input(0).get_shape()), list(mean.get_output_shape(0))
    return len(before) == 4 and after in (before[:2], [*before[:2], 1, 1])


def _as_pooling(mean: Any) -> Any:
    """AvgPool is about twice as fast as ReduceMean."""
    whole = list(mean.input(0).get_shape())[2:]
    pooled = _ops.avg_pool(mean.input_value(0), [1, 1], [0, 0], [0, 0], whole, exclude_pad=True)
    return _ops.reshape(pooled, list(mean.get_output_shape(0)), special_zero=False)
