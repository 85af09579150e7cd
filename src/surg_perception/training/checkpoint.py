"""A training run's state, without pickles."""

from collections import defaultdict
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from surg_perception.errors import UserError

CHECKPOINT_FILE = "checkpoint.safetensors"


def save_checkpoint(
    path: Path, network: nn.Module, optimizer: Optimizer, step: int, run: str
) -> None:
    """`run` identifies the recipe and data, so that no other run resumes from this state."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
    partial = path.with_suffix(".part")
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    save_file(contiguous, partial, {"step": str(step), "run": run})
    partial.replace(path)


def load_checkpoint(path: Path, network: nn.Module, optimizer: Optimizer, run: str) -> int:
    """Returns the number of steps done."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if metadata["run"] != run:
        raise UserError(f"{path} is from another recipe, dataset, teacher or number of processes")
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        owner, name = key.split("/")
        groups[owner][name] = tensor
    network.load_state_dict(groups.pop("network"))
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    for index, state in groups.items():
        parameter = parameters[int(index)]
        for name, tensor in state.items():
            if tensor.shape == parameter.shape:  # a fused step needs the parameter's layout too
                state[name] = parameter.detach().clone().copy_(tensor)
    states = {int(index): state for index, state in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return int(metadata["step"])
