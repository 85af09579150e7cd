"""The command that proves a machine."""

from pathlib import Path
from typing import Annotated

import typer

from surg_perception.cli.options import ModelOption, OutOption, note
from surg_perception.errors import UserError
from surg_perception.files import require_empty_folder
from surg_perception.model.bundle import load_bundle


def benchmark(
    out: OutOption,
    recording: Annotated[
        Path | None, typer.Argument(help="A video, bag or frame folder.", show_default="phantom")
    ] = None,
    topic: Annotated[str | None, typer.Option(help="The camera's, in a bag with several.")] = None,
    model: ModelOption = None,
    seconds: Annotated[
        float, typer.Option(min=0, max=600, help="Of timing, for each backend at each size.")
    ] = 3.0,
) -> None:
    """Check every backend against FP32 on the CPU, and time it. Exits with 1 if one disagrees."""
    from surg_perception.checks.benchmark import run_benchmark, sample_frames
    from surg_perception.checks.benchmark_table import write_report

    if not seconds >= 0:  # the option's range lets NaN through
        raise UserError("--seconds must be a number")
    require_empty_folder(out)
    bundle, sample = load_bundle(model), sample_frames(recording, topic)
    out.mkdir(parents=True, exist_ok=True)  # a bad path must fail before the minutes of work
    report = run_benchmark(bundle, sample, seconds)
    print(write_report(report, out))
    note(f"wrote {out / 'benchmark.json'} and {out / 'benchmark.md'}")
    statuses = {name: verdict["status"] for name, verdict in report["backends"].items()}
    if wrong := [name for name, status in statuses.items() if status == "disagrees"]:
        note(f"FAILED: wrong results from backend {' and '.join(wrong)}")
        raise typer.Exit(1)
    if "agrees" not in statuses.values():
        raise UserError("no backend opens; `surg-perception doctor` says why")
