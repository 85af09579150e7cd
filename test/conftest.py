import os
from pathlib import Path

import numpy as np
import pytest
from support.scripted import MODEL, Script

from surg_perception.model.backends import open_backend
from surg_perception.model.bundle import load_bundle
from surg_perception.model.loading import LoadedModel
from surg_perception.perceiver import Perceiver
from surg_perception.simulation.phantom.scene import Phantom


@pytest.fixture(scope="session")
def bundle():
    return load_bundle()


@pytest.fixture(scope="session")
def cpu_backend(bundle):
    return open_backend(bundle, "cpu").backend


@pytest.fixture
def no_export(monkeypatch):
    """The export takes longer than a short training run, and other tests cover it."""
    export = "surg_perception.model.weights._export_onnx"
    monkeypatch.setattr(export, lambda network, size, path: path.write_text(""))


@pytest.fixture
def perceiver(bundle, cpu_backend):
    """With the shipped weights. A test of code takes `scripted` or a `ScriptedBackend`."""
    return Perceiver(loaded=LoadedModel(bundle.description, cpu_backend))


@pytest.fixture(scope="session")
def bag_script(phantom):
    """The truth about each frame of bags/phantom."""
    from surg_perception.simulation.phantom_bag import RATE_HZ, SECONDS, SMOKE_LEVELS, SMOKE_TIMES

    script = Script()
    for time in np.arange(RATE_HZ * SECONDS) / RATE_HZ:
        level = float(np.interp(time, SMOKE_TIMES, SMOKE_LEVELS))
        script.add(phantom.render(time, level), level)
    return script


def _use_script(script, folder, monkeypatch):
    script.save(folder / "script.npz")
    tests = Path(__file__).parent
    monkeypatch.setenv("SURG_TEST_SCRIPT", str(folder / "script.npz"))
    monkeypatch.setenv("PYTHONPATH", f"{tests / 'support/site'}:{tests}", prepend=":")
    monkeypatch.setattr(
        "surg_perception.perceiver.load_model", lambda *_: LoadedModel(MODEL, script)
    )


@pytest.fixture
def use_script(tmp_path_factory, monkeypatch):
    """Puts a script in place of the model, here and in every process that the test starts."""
    return lambda script: _use_script(script, tmp_path_factory.mktemp("script"), monkeypatch)


@pytest.fixture
def scripted(use_script, bag_script):
    use_script(bag_script)


@pytest.fixture(scope="session")
def phantom():
    return Phantom()


@pytest.fixture(scope="session")
def real_data():
    if "SURG_DATA" not in os.environ:
        pytest.skip("SURG_DATA does not name the folder of real frames")
    return Path(os.environ["SURG_DATA"])


@pytest.fixture
def graph(tmp_path):
    from support.graph import Graph  # the backends are also tested on GPU machines without ROS

    with Graph.private(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="session")
def replayed(tmp_path_factory, bag_script):
    """bags/phantom, replayed with the scripted backend."""
    from support.common import BAG

    from surg_perception import testing

    with pytest.MonkeyPatch.context() as monkeypatch:
        _use_script(bag_script, tmp_path_factory.mktemp("script"), monkeypatch)
        return testing.replay(BAG, tmp_path_factory.mktemp("replayed"))
