import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
BAG = ROOT / "bags/phantom"
CLI = [sys.executable, "-m", "surg_perception"]


def cli(*arguments, **options):
    command = [*CLI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def assert_refused(finished, cause):
    assert finished.returncode == 2, finished.stderr
    errors = [line for line in finished.stderr.splitlines() if line.startswith("error: ")]
    assert len(errors) == 1, finished.stderr
    assert cause in errors[0]
    assert "Traceback" not in finished.stderr


def overlap(first, second):
    first, second = first > 0, second > 0
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)
