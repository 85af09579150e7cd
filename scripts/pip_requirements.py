"""Prints what pip must add to a system ROS: the dependencies and named extras, less ROS wheels."""

import sys
from pathlib import Path

import numpy
import tomli

project = tomli.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
pending = [*project["dependencies"], *(f"{project['name']}[{extra}]" for extra in sys.argv[1:])]
for requirement in pending:
    if requirement.startswith(f"{project['name']}["):
        for extra in requirement.partition("[")[2].rstrip("]").split(","):
            if extra not in extras:
                sys.exit(f"error: there is no extra {extra}; choose from {', '.join(extras)}")
            pending += extras[extra]
    elif not requirement.startswith("ros-"):
        print(requirement)
# ROS's compiled modules work only with the major version of NumPy that they were built against.
print(f"numpy=={numpy.__version__.partition('.')[0]}.*")
