"""PyTorch in half precision, for a GPU that TensorRT cannot serve."""

from surg_perception.model.backends.cuda_graph import CudaGraphBackend, require_gpu
from surg_perception.model.bundle import Bundle
from surg_perception.model.weights import load_network


def create(bundle: Bundle) -> CudaGraphBackend:
    require_gpu()
    network = load_network(bundle).half().cuda()
    return CudaGraphBackend(network, bundle.description.architecture.input_size)
