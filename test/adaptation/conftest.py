import cv2
import numpy as np
import pytest
import torch
from support.common import BAG
from support.scripted import MODEL

from surg_perception.adaptation.footage import Footage
from surg_perception.adaptation.labels import LabelFolder
from surg_perception.adaptation.run import Job
from surg_perception.adaptation.session import Session, add_frames
from surg_perception.installation import config_folder
from surg_perception.model import weights
from surg_perception.model.bundle import Architecture, load_bundle
from surg_perception.training.recipe import load_recipe


class Discs:
    """In place of SAM: whatever is clicked is a disc."""

    def outlines(self, image, box=None, inside=(), outside=(), earlier=None):
        mask = np.zeros(image.shape[:2], np.uint8)
        for point in inside:
            cv2.circle(mask, tuple(map(int, point)), 40, 1, -1)
        for point in outside:
            cv2.circle(mask, tuple(map(int, point)), 15, 0, -1)
        return [(mask > 0, 0.9)]


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A small bundle with random weights and no ONNX form."""
    folder = tmp_path_factory.mktemp("small")
    architecture = Architecture(encoder="mobilenetv3_small_050", input_size=(96, 64))
    description = MODEL.model_copy(update={"architecture": architecture})
    torch.manual_seed(0)
    network = weights.build_network(description)
    with torch.no_grad():  # so that normalisation has statistics, and features a usual size
        for _ in range(20):
            network(255 * torch.rand(2, 3, 4, 6).repeat_interleave(16, 2).repeat_interleave(16, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "_export_onnx", lambda network, size, path: path.write_text(""))
        weights.save_bundle(network, description, folder)
    return load_bundle(folder)


@pytest.fixture
def job(small, bag_script):
    """The starting model's results are the truth about bags/phantom, so nothing can beat it."""
    recipe = load_recipe(config_folder() / "recipes/adapt.yaml", steps=4, batch_size=2)
    return Job(small, bag_script.perceiver(), recipe, seconds=600)


@pytest.fixture(scope="session")
def footage(bag_script):
    return Footage([BAG], bag_script.perceiver(), {})


@pytest.fixture
def session(job, footage, tmp_path, no_export):
    folder = LabelFolder(tmp_path / "mine-labels", "patient")
    add_frames(folder, footage, 4)
    opened = Session(job, folder, footage, Discs(), tmp_path / "mine")
    yield opened
    opened.stop()
