"""Perception and the smoke controller; on request, a camera, a simulator and the console."""

from dataclasses import asdict
from functools import partial

from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnShutdown
from launch.events import Shutdown, matches_action
from launch.events.process import ProcessExited, ShutdownProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription
from surg_perception.errors import UserError
from surg_perception.launching.plan import ARGUMENTS, NodePlan, Options, plan_nodes


class _Group:
    """Our nodes end together, and leave alone the rest of a launch that includes this file."""

    def __init__(self) -> None:
        self.running: list[Node] = []
        self._first_exit: ProcessExited | None = None

    def on_exit(
        self, plan: NodePlan, event: ProcessExited, context: LaunchContext
    ) -> list[EmitEvent]:
        self.running.remove(event.action)
        if context.is_shutdown or self._first_exit is not None:
            return []
        if not plan.ends_the_others(event.returncode):
            return []
        self._first_exit = event
        stops = (ShutdownProcess(process_matcher=matches_action(node)) for node in self.running)
        return [EmitEvent(event=stop) for stop in stops]

    def on_shutdown(self, event: Shutdown, _context: LaunchContext) -> None:
        """Raising is the one way to make `ros2 launch` fail. Once idle, it stops nothing."""
        ended = self._first_exit
        if event.reason == "idle" and ended is not None and ended.returncode:
            raise UserError(f"{ended.process_name} stopped with status {ended.returncode}")


def _nodes(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    given |= {name: given[name].lower() == "true" for name in ("use_sim_time", "console")}
    group = _Group()
    group.running = [
        Node(
            package="surg_perception",
            executable=node.executable,
            namespace=node.namespace or None,
            # The nodes read these files themselves, and name a mistake in them.
            ros_arguments=[
                f for path in node.parameter_files for f in ("--params-file", str(path))
            ],
            parameters=[
                {
                    name: ParameterValue(value, value_type=type(value))
                    for name, value in node.parameters.items()
                }
            ],
            remappings=node.remappings,
            additional_env=node.environment,
            output="screen",
            on_exit=partial(group.on_exit, node),
        )
        for node in plan_nodes(Options(**given))
    ]
    return [RegisterEventHandler(OnShutdown(on_shutdown=group.on_shutdown)), *group.running]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=str(default).lower(),
            description=ARGUMENTS[name],
            choices=["true", "false", "True", "False"] if isinstance(default, bool) else None,
        )
        for name, default in asdict(Options()).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_nodes)])
