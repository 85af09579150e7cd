import pytest


@pytest.fixture(autouse=True, scope="module")
def _outside_this_environment():
    """The ROS wheels mark the environment as set up for one virtual environment's libraries."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "LD_LIBRARY_PATH", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        yield
