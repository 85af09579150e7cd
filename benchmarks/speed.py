"""`surg-perception benchmark`, with the peers taking their turns in the same run. No ROS."""

import tempfile
from pathlib import Path
from typing import Annotated

import baselines
import typer

from surg_perception.arrays import Image, Size
from surg_perception.camera.field_of_view import FieldOfView
from surg_perception.checks.benchmark import run_benchmark, sample_frames
from surg_perception.checks.benchmark_table import write_report
from surg_perception.cli.options import ModelOption, OutOption
from surg_perception.files import require_empty_folder
from surg_perception.model.backends.cpu import CpuBackend
from surg_perception.model.bundle import Bundle, load_bundle
from surg_perception.model.loading import LoadedModel
from surg_perception.model.outputs import Analysis


class StoredAnswers:
    """Runs the network only once for each frame. What is left is the host's work beside a GPU."""

    def __init__(self, bundle: Bundle) -> None:
        self._backend = CpuBackend(bundle)
        self._answers: dict[tuple[int, Size], Analysis] = {}

    def analyse(self, image: Image, field: FieldOfView) -> Analysis:
        key = id(image), field.frame_size
        if key not in self._answers:
            self._answers[key] = self._backend.analyse(image, field)
        return self._answers[key]


def main(
    out: OutOption,
    recording: Annotated[Path | None, typer.Argument()] = None,
    seconds: float = 3.0,
    model: ModelOption = None,
    papers: Annotated[
        str | None, typer.Option(help="Also the papers' networks, on `cpu` (minutes) or `cuda`.")
    ] = None,
) -> None:
    require_empty_folder(out)
    bundle = load_bundle(model)
    size = bundle.description.architecture.input_size
    with tempfile.TemporaryDirectory() as scratch:
        baselines.export_yolo(size, path := Path(scratch, "yolo.onnx"))
        peers = {name: baselines.yolo(name, path, size) for name in baselines.YOLO_RUNTIMES}
    peers["host alone"] = LoadedModel(bundle.description, StoredAnswers(bundle))
    if papers:
        peers["papers"] = baselines.papers(papers)
    print(write_report(run_benchmark(bundle, sample_frames(recording), seconds, peers), out))


if __name__ == "__main__":
    typer.run(main)
