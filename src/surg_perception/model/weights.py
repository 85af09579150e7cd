"""Between a PyTorch network and a bundle."""

import copy
import importlib
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from surg_perception.model.bundle import (
    DESCRIPTION_FILE,
    ONNX_FILE,
    WEIGHTS_FILE,
    Architecture,
    Bundle,
    Description,
    checksums,
)
from surg_perception.model.expert import AdaptedNetwork
from surg_perception.model.network import Heads, Network


def build_network(description: Description, pretrained: bool = False) -> nn.Module:
    if description.architecture.expert:
        return AdaptedNetwork(description)
    if description.architecture.method == "ours":
        counts = len(description.instrument_types), len(description.scene_classes)
        return Network(description.architecture, *counts, pretrained)
    # The papers' networks are a plug-in, loaded by name: they need the `references` extra.
    baselines = importlib.import_module("surg_perception.baselines.networks")
    network: nn.Module = baselines.build_reference(description, pretrained)
    return network


def load_network(bundle: Bundle) -> nn.Module:
    network = build_network(bundle.description)
    network.load_state_dict(load_file(bundle.weights))
    return network.eval()


def inherit(network: nn.Module, parent: Mapping[str, Tensor]) -> None:
    """Take a parent's weights. Heads that have grown keep their new rows."""
    ours = network.state_dict()
    for name, tensor in parent.items():
        if name in ours:
            (ours[name][: len(tensor)] if tensor.dim() else ours[name]).copy_(tensor)


def save_bundle(network: nn.Module, description: Description, folder: Path) -> None:
    # Half precision halves the file. Vectors stay whole: a tiny variance would round to zero.
    weights = {
        name: (tensor.half() if tensor.dim() > 1 and not name.endswith("scale") else tensor)
        .cpu()
        .contiguous()
        for name, tensor in network.state_dict().items()
    }
    (folder / WEIGHTS_FILE).write_bytes(save(weights))
    rounded = copy.deepcopy(network).cpu().eval()
    rounded.load_state_dict(weights)
    if not description.architecture.is_detector:
        _export_onnx(rounded, description.architecture, folder / ONNX_FILE)
    description = description.model_copy(
        update={"sha256": checksums(folder, description.architecture)}
    )
    (folder / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=2) + "\n")


def _export_onnx(network: nn.Module, architecture: Architecture, path: Path) -> None:
    width, height = architecture.input_size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network,
            (torch.zeros(1, 3, height, width),),
            input_names=["images"],
            output_names=[f"{name}_head" for name in Heads._fields],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records stack traces, which hold the paths of whoever trained the model.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    onnx.save(model, path)
