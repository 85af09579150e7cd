"""Commands that start the nodes."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from surg_perception.cli.options import ModelOption, WorkspaceOption
from surg_perception.errors import UserError
from surg_perception.launching.plan import ARGUMENTS, Options, check_options, plan_nodes
from surg_perception.launching.session import run_nodes
from surg_perception.parameters.perception import BackendChoice
from surg_perception.replay.episodes import describe


def demo(
    recording: Annotated[
        str,
        typer.Argument(help="A video, bag, frame folder or camera.", show_default="the phantom"),
    ] = "",
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder for the results.", show_default="out/demo-TIME"),
    ] = None,
    model: ModelOption = None,
    backend: Annotated[BackendChoice | None, typer.Option(help="What runs the network.")] = None,
    workspace: WorkspaceOption = None,
    params_file: Annotated[str, typer.Option(help=ARGUMENTS["params_file"])] = "",
    console: Annotated[bool, typer.Option(help="Serve the live page; not with --servo.")] = True,
    seconds: Annotated[
        int | None,
        typer.Option(min=10, max=3600, help="How long the phantom plays.", show_default="40"),
    ] = None,
    servo: Annotated[
        bool, typer.Option(help="Drive a simulated, miscalibrated arm to points in the picture.")
    ] = False,
) -> None:
    """Run the real nodes in closed loop, serve the console, and leave a video and a report."""
    from surg_perception.launching.demo import run_demo

    out = out or Path("out", time.strftime("demo-%Y%m%d-%H%M%S"))
    options = Options(
        source=recording,
        model=str(model or ""),
        backend=backend or "",
        workspace=workspace or "",
        params_file=params_file,
    )
    if servo:
        from surg_perception.launching.servo_demo import run_servo_demo

        print(run_servo_demo(options, out))
        return
    report = run_demo(replace(options, console=console), out, seconds)
    answered, sent = report["frames_answered"], report["frames_sent"]
    print(f"backend: {report['backend']} ({report['backend_reason']})")
    rate = report["camera_rate_hz"]
    print(f"answered: {answered} of {sent} frames ({answered / sent:.1%}) at {rate} Hz")
    print(f"evacuation: {describe(report['evacuation_s'])}")
    print(f"wrote {out / 'overlay.mp4'} and {out / 'report.json'}")


def run(
    context: typer.Context,
    image: Annotated[str, typer.Option(help=ARGUMENTS["image"])] = Options.image,
    right_image: Annotated[str, typer.Option(help=ARGUMENTS["right_image"])] = "",
    calibration: Annotated[str, typer.Option(help=ARGUMENTS["calibration"])] = "",
    arms: Annotated[str, typer.Option(help=ARGUMENTS["arms"])] = "",
    hand_eye: Annotated[str, typer.Option(help=ARGUMENTS["hand_eye"])] = "",
    namespace: Annotated[str, typer.Option(help=ARGUMENTS["namespace"])] = "",
    params_file: Annotated[str, typer.Option(help=ARGUMENTS["params_file"])] = "",
    model: Annotated[str, typer.Option(help=ARGUMENTS["model"])] = "",
    backend: Annotated[str, typer.Option(help=ARGUMENTS["backend"])] = "",
    workspace: WorkspaceOption = None,
    source: Annotated[str, typer.Option(help=ARGUMENTS["source"])] = "",
    use_sim_time: Annotated[bool, typer.Option(help=ARGUMENTS["use_sim_time"])] = False,
    insufflator: Annotated[str, typer.Option(help=ARGUMENTS["insufflator"])] = Options.insufflator,
    console: Annotated[bool, typer.Option(help=ARGUMENTS["console"])] = False,
) -> None:
    """Start the launch file's nodes on live topics. `--ros-args ...` goes to every node."""
    options = Options(
        image=image,
        right_image=right_image,
        calibration=calibration,
        arms=arms,
        hand_eye=hand_eye,
        namespace=namespace,
        params_file=params_file,
        model=model,
        backend=backend,
        source=source,
        use_sim_time=use_sim_time,
        insufflator=insufflator,
        console=console,
        workspace=workspace or "",
    )
    if context.args and context.args[0] != "--ros-args":
        name = context.args[0].partition(":")[0]  # the rest may hold a camera's password
        raise typer.BadParameter(f"{name} is no option; ROS's follow --ros-args")
    raise typer.Exit(run_nodes(plan_nodes(options), context.args))


def check_bridge(
    no_patient: Annotated[
        bool, typer.Option("--no-patient", help="Confirm that the device is on a bench.")
    ] = False,
    namespace: Annotated[str, typer.Option(help="The bridge's.")] = "",
    response_s: Annotated[
        float, typer.Option(min=0.1, max=5, help="How long the measured flow takes to follow.")
    ] = 0.5,
) -> None:
    """Check what a bridge to an insufflator must guarantee. This runs the evacuator."""
    if not no_patient:
        raise UserError("this runs the evacuator without its guards; confirm with --no-patient")
    check_options(Options(namespace=namespace))
    from surg_perception.checks.bridge import BridgeCheck
    from surg_perception.ros.runtime import tool_node

    failed = False
    with tool_node("bridge_check", namespace) as (node, executor):
        for name, passed in BridgeCheck(node, executor, response_s).results():
            print(f"{'ok' if passed else 'FAILED':7}{name}", flush=True)
            failed |= not passed
    raise typer.Exit(failed)
