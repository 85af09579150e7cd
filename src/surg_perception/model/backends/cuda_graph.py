"""What both GPU backends share: one upload, the network, and one download, as a CUDA graph."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from surg_perception.arrays import Image, Size
from surg_perception.errors import UserError
from surg_perception.model.outputs import Outputs

HalfNetwork = Callable[[Tensor], Sequence[Tensor]]


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise UserError(f"PyTorch {torch.__version__} sees no GPU")


class CudaGraphBackend:
    """Replaying a graph spares the few hundred kernel launches that outlast the arithmetic."""

    def __init__(self, network: HalfNetwork, input_size: Size) -> None:
        width, height = input_size
        self._network = network
        self._stream = torch.cuda.Stream()
        self._input = torch.zeros((height, width, 3), dtype=torch.uint8, pin_memory=True)
        with torch.no_grad(), torch.cuda.stream(self._stream):
            for _ in range(3):  # libraries choose kernels and allocate on their first calls
                heads = self._run()
            self._stream.synchronize()
            self._shapes = [tuple(head.shape[1:]) for head in heads]
            self._ends = np.cumsum([head.numel() for head in heads])
            self._output = torch.zeros(int(self._ends[-1]), pin_memory=True)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                packed = torch.cat([head.flatten() for head in self._run()]).float()
                self._output.copy_(packed, non_blocking=True)

    def _run(self) -> Sequence[Tensor]:
        return self._network(self._input.cuda(non_blocking=True).permute(2, 0, 1)[None].half())

    def infer(self, rgb: Image) -> Outputs:
        np.copyto(self._input.numpy(), rgb)
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        heads = np.split(self._output.numpy().copy(), self._ends[:-1])
        return Outputs(*map(np.reshape, heads, self._shapes))
