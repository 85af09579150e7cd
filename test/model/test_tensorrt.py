"""As much of the TensorRT backend as runs without a GPU."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from surg_perception.model.backends.cache import engine_path, read_entry, write_entry


@pytest.fixture
def backend(monkeypatch):
    """The module, with PyTorch's few questions about the GPU answered as for an RTX 4090."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (8, 9))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (2**34, 2**34))
    pytest.importorskip("torch_tensorrt")
    from surg_perception.model.backends import tensorrt

    return tensorrt


class Built(BaseException):
    """Ends the compilation where Torch-TensorRT would load the engine onto the GPU."""


def test_torch_tensorrt_builds_an_engine_with_the_bindings_that_we_use(
    backend, bundle, monkeypatch
):
    from surg_perception.model.weights import load_network

    tensorrt = backend.tensorrt
    if not hasattr(tensorrt, "IRuntimeCache"):
        pytest.skip("only TensorRT-RTX builds without a GPU")
    build = tensorrt.Builder.build_serialized_network

    def build_and_stop(builder, network, config):
        inputs = map(network.get_input, range(network.num_inputs))
        outputs = map(network.get_output, range(network.num_outputs))
        bindings = [(t.name, tuple(t.shape), t.dtype) for t in (*inputs, *outputs)]
        raise Built(bytes(build(builder, network, config)), bindings)

    monkeypatch.setattr(tensorrt.Builder, "build_serialized_network", build_and_stop)
    with pytest.raises(Built) as built:
        backend.compile_engine(bundle, device="cpu")
    engine, bindings = built.value.args

    images = torch.zeros(1, 3, *bundle.description.architecture.input_size[::-1])
    with torch.no_grad():
        tensors = images, *load_network(bundle)(images)
    names = [backend.INPUT_NAME, *backend.OUTPUT_NAMES]
    assert bindings == [
        (name, tuple(t.shape), tensorrt.float16) for name, t in zip(names, tensors, strict=True)
    ]
    assert len(engine) > bundle.weights.stat().st_size / 2


@pytest.fixture
def start(backend, monkeypatch, tmp_path):
    """Starts the backend on a stand-in for TensorRT-RTX's runtime, and says what that had to do."""
    real = backend.tensorrt
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(backend, "require_gpu", lambda: None)
    monkeypatch.setattr(backend, "CudaGraphBackend", lambda engine, size: engine)
    monkeypatch.setattr(backend.Engine.__init__, "__defaults__", ("cpu",))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "RTX 4090")
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=0))

    def run(bundle, driver=b"580"):
        work, kernels = [], []
        cache = mock.Mock(real.IRuntimeCache)
        cache.deserialize = lambda blob: blob == driver and not kernels.append(blob)
        cache.serialize = lambda: kernels[0]
        config = mock.Mock(real.IRuntimeConfig, create_runtime_cache=lambda: cache)

        def create_context(given):
            given.set_runtime_cache.assert_called_once_with(cache)
            if not kernels:
                work.append("kernels")
                kernels.append(driver)
            return mock.Mock(real.IExecutionContext)

        engine = mock.Mock(
            real.ICudaEngine,
            create_runtime_config=lambda: config,
            create_execution_context=create_context,
            get_tensor_dtype=lambda name: real.float16,
            get_tensor_shape=lambda name: (1,),
        )
        runtime = SimpleNamespace(deserialize_cuda_engine=lambda serialized: engine)
        monkeypatch.setattr(real, "Runtime", lambda logger: runtime)
        monkeypatch.setattr(backend, "compile_engine", lambda _: work.append("engine") or b"engine")
        backend.create(bundle)
        return work

    return run


def test_only_the_first_start_compiles_the_engine_and_its_kernels(backend, start, bundle):
    if not hasattr(backend.tensorrt, "IRuntimeCache"):
        pytest.skip("only TensorRT-RTX compiles kernels when it loads an engine")
    assert start(bundle) == ["engine", "kernels"]
    assert start(bundle) == []
    assert start(bundle, driver=b"590") == ["kernels"]
    assert start(bundle, driver=b"590") == []


def test_a_damaged_cache_entry_counts_as_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = engine_path("weights", "gpu")
    assert path != engine_path("weights", "another gpu")
    assert read_entry(path) is None
    write_entry(path, b"engine")
    assert read_entry(path) == b"engine"
    path.write_bytes(path.read_bytes()[:-1])
    assert read_entry(path) is None
