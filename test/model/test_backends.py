"""Backends against the FP32 network. No test here depends on what the weights find."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch

from surg_perception.camera.field_of_view import FieldOfView, plan_shrinking
from surg_perception.errors import UserError
from surg_perception.model import backends
from surg_perception.model.backends.cpu import thread_count
from surg_perception.model.backends.cuda_graph import garbage_collected
from surg_perception.model.backends.on_device import FramePass
from surg_perception.model.backends.self_check import check_frames, disagreements, with_types_like
from surg_perception.model.layers import upsample
from surg_perception.model.outputs import Analysis, Outputs
from surg_perception.model.weights import load_network

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU_BACKENDS = [pytest.param("cuda", marks=GPU), pytest.param("tensorrt", marks=GPU)]


@pytest.fixture(scope="module")
def network(bundle):
    return load_network(bundle)


@pytest.fixture(scope="module")
def reference(bundle):
    return backends.reference_backend(bundle)


class DevicePassOnTheCpu:
    def __init__(self, network, bundle):
        self.network, self.size = network, bundle.description.architecture.input_size

    def analyse(self, image, field):
        how = plan_shrinking(field.size, self.size)
        frame_pass = FramePass(self.network, self.size, field.frame_size, how, "cpu")
        packed = torch.zeros(frame_pass.input_bytes, dtype=torch.uint8)
        frame_pass.pack(image, field, packed.numpy())
        with torch.no_grad():
            return frame_pass.unpack(frame_pass(packed).numpy())


def test_the_reference_is_the_pytorch_network(reference, network):
    found = reference.analyse(*next(check_frames()))
    with torch.no_grad():
        heads = network(torch.from_numpy(found.picture).permute(2, 0, 1).flip(0)[None].float())
    expected = with_types_like(Outputs(*(head[0].numpy() for head in heads)), found.outputs)
    for ours, theirs in zip(found.outputs, expected, strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("name", ["cpu", "device pass", *GPU_BACKENDS])
def test_a_backend_agrees_with_the_reference_at_any_size(name, bundle, network, reference, phantom):
    backend = (
        DevicePassOnTheCpu(network, bundle)
        if name == "device pass"
        else backends.open_backend(bundle, name).backend
    )
    frames = []
    sizes = (1600, 1061), (1800, 1080), (2700, 2150), (641, 361), (320, 180)
    for size, border in zip(sizes, (9, 60, 7, 0, 9), strict=True):
        image = cv2.resize(phantom.render(len(frames), 0.2).image, size)
        frame = cv2.copyMakeBorder(image, *[border] * 4, cv2.BORDER_REPLICATE)
        box = (border, border, border + size[0], border + size[1])
        frames.append((frame, FieldOfView(box, frame.shape[1::-1])))
    answers = [backend.analyse(*frame) for frame in frames]  # none may overwrite another
    for frame, answer in zip(frames, answers, strict=True):
        assert list(disagreements(answer, reference.analyse(*frame))) == []


def test_threads_may_share_the_cpu_backend(cpu_backend):
    frames = list(check_frames()) * 4
    alone = [cpu_backend.analyse(*frame).outputs.masks for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda frame: cpu_backend.analyse(*frame).outputs.masks, frames))
    assert np.array_equal(alone, together)


@pytest.mark.parametrize(("asked", "threads"), [("1", 1), ("64", 4), ("0", 4), ("", 4), ("x", 4)])
def test_omp_num_threads_lowers_the_thread_count(monkeypatch, asked, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert thread_count() == threads


def test_the_cpu_backend_does_not_spin_between_frames(cpu_backend):
    cpu_backend.analyse(*next(check_frames()))
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.1  # one spinning thread would use 0.3


def test_garbage_is_collected_before_a_capture_and_not_during_it():
    freed = []

    class OldGraph:
        def __del__(self):
            freed.append(True)

    cycle = [OldGraph()]
    cycle.append(cycle)
    del cycle
    with garbage_collected():
        assert freed
        assert not gc.isenabled()
    assert gc.isenabled()


@pytest.fixture
def broken_driver(monkeypatch):
    def fail():
        raise RuntimeError("the driver\nis too old")

    monkeypatch.setattr(backends, "_require_driver", fail)


@pytest.mark.usefixtures("broken_driver")
def test_auto_says_what_it_passed_over(bundle):
    opened = backends.open_backend(bundle)
    assert (opened.name, opened.why) == ("cpu", "tensorrt or cuda: the driver is too old")


@pytest.mark.usefixtures("broken_driver")
@pytest.mark.parametrize("name", ["tensorrt", "cuda"])
def test_a_named_backend_never_falls_back(bundle, name):
    with pytest.raises(UserError, match=f"cannot use backend {name}: the driver is too old"):
        backends.open_backend(bundle, name)


class Faulty:
    def __init__(self, analyse):
        self.analyse = analyse


def with_outputs(reference, change):
    def analyse(image, field):
        picture, outputs = reference.analyse(image, field)
        return Analysis(picture, change(outputs))

    return Faulty(analyse)


FAULTS = {
    "swapped masks": (lambda o: o._replace(masks=o.masks[::-1]), "instrument mask differs"),
    "zeros": (lambda o: Outputs(*map(np.zeros_like, o)), "masks output is"),
    "overflow": (lambda o: o._replace(tips=o.tips * np.inf), "not finite"),
    "swapped heads": (lambda o: o._replace(smoke=o.view, view=o.smoke), "wrong shapes"),
    "smoke alone": (lambda o: o._replace(smoke=-9 * np.sign(o.smoke)), "smoke probability"),
    "embedding alone": (lambda o: o._replace(embedding=o.embedding + 1), "embedding output"),
}


@pytest.fixture
def gpus(monkeypatch, reference):
    """Stand-ins for the GPU backends, by name; those not set give the reference's answers."""
    made = {}
    monkeypatch.setattr(backends, "_create", lambda name, _: made.get(name, reference))
    monkeypatch.setattr(backends, "reference_backend", lambda _: reference)
    return made


@pytest.mark.parametrize("fault", FAULTS)
def test_auto_passes_over_a_gpu_whose_answers_are_wrong(fault, gpus, bundle, reference, caplog):
    change, cause = FAULTS[fault]
    gpus["tensorrt"] = with_outputs(reference, change)
    opened = backends.open_backend(bundle)
    assert opened.name == "cuda"
    assert opened.why.startswith("tensorrt: it disagrees with the CPU")
    assert cause in opened.why
    assert cause in caplog.text


def test_a_gpu_passes_beside_an_onnx_file_that_upsamples_the_types(reference):
    found = reference.analyse(*next(check_frames()))
    types = torch.from_numpy(found.outputs.types)[None]
    for _ in range(2):
        types = upsample(types)
    expected = Analysis(found.picture, found.outputs._replace(types=types[0].numpy()))
    assert list(disagreements(found, expected)) == []


def test_a_gpu_that_repeats_its_first_answer_is_refused(gpus, bundle, reference):
    first = reference.analyse(*next(check_frames()))
    gpus["cuda"] = Faulty(lambda image, field: first)
    with pytest.raises(backends.SelfCheckError, match="cannot use backend cuda: it disagrees"):
        backends.open_backend(bundle, "cuda")


def test_half_precision_passes_the_self_check(gpus, bundle):
    half = load_network(bundle)

    def rounded(module, inputs, output):  # FP16 convolutions are slow on most processors
        return output.half().float() if isinstance(output, torch.Tensor) else None

    for module in half.half().float().modules():
        module.register_forward_hook(rounded)
    gpus["tensorrt"] = DevicePassOnTheCpu(half, bundle)
    assert backends.open_backend(bundle).name == "tensorrt"
