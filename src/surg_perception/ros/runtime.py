"""What every node shares: parameters, diagnostics, and a clean start and end."""

import importlib
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

from surg_perception.errors import UserError, one_line
from surg_perception.messages.images import Message, seconds
from surg_perception.parameters.files import argument_values, read_sections, validated
from surg_perception.settings import Settings, describe_field

QUEUE_DEPTH = 5
_SettingsType = TypeVar("_SettingsType", bound=Settings)


@cache
def message_class(message_type: str) -> Any:
    module, _, name = message_type.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def make(message_type: str, /, **fields: Any) -> Message:
    blobs = {name: fields.pop(name) for name in ("data", "thumbnail_jpeg") if name in fields}
    message = message_class(message_type)(**fields)
    for name, blob in blobs.items():
        # Assigning would copy the frame twice, and Humble would check it byte by byte.
        getattr(message, name).frombytes(blob)
    return message


class BaseNode(Node, Generic[_SettingsType]):
    def __init__(
        self, executable: str, settings: type[_SettingsType], changeable: Iterable[str] = ()
    ) -> None:
        super().__init__(executable)
        self.sender_id = uuid.uuid4().hex
        self.finished = False
        self.failure: BaseException | None = None  # from a thread; ends the process
        values = argument_values(sys.argv, executable, self.get_fully_qualified_name())
        self.settings = validated(settings, values)
        self._declare(set(changeable))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", QUEUE_DEPTH)

    def _declare(self, changeable: set[str]) -> None:
        """Shows the settings to `ros2 param`. They come from our reader, as they do in replay."""
        values = self.settings.model_dump(mode="json")
        for name, field in type(self.settings).model_fields.items():
            descriptor = ParameterDescriptor(
                description=field.description,
                additional_constraints=describe_field(field),
                read_only=name not in changeable,
                dynamic_typing=True,  # so that 30 passes for 30.0; the settings check the type
            )
            self.declare_parameter(name, values[name], descriptor, ignore_override=True)

    def publisher(self, message_type: str, topic: str) -> Any:
        return self.create_publisher(
            message_class(message_type),
            topic,
            QoSProfile(depth=QUEUE_DEPTH),
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )

    def every(self, period: float, callback: Callable[[], None]) -> None:
        """A timer on the steady clock, which neither a paused bag nor a time server can stop."""
        self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def start_thread(self, work: Callable[[], None]) -> threading.Thread:
        """An exception in `work` ends the node, as one in a callback does."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self.failure = error

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def header(self, frame_id: str = "") -> Message:
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def age(self, header: Message) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9 - seconds(header.stamp))

    def diagnose(
        self, problem: str | None, values: Mapping[str, object], is_error: bool = False
    ) -> None:
        level = DiagnosticStatus.ERROR if is_error else DiagnosticStatus.WARN
        status = DiagnosticStatus(
            level=level if problem else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=problem or "ok",
            hardware_id="surg_perception",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._diagnostics.publish(DiagnosticArray(header=self.header(), status=[status]))

    def close(self) -> None:
        """Called at shutdown, while messages can still be sent."""


@contextmanager
def tool_node(name: str, namespace: str = "") -> Iterator[tuple[Node, SingleThreadedExecutor]]:
    """A node in a context of its own, for a command that spins the executor itself."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    executor = SingleThreadedExecutor(context=context)
    node = Node(name, namespace=namespace, context=context)
    executor.add_node(node)
    try:
        yield node, executor
    finally:
        executor.shutdown()
        node.destroy_node()
        context.shutdown()


def run_node(create: Callable[[], BaseNode[Any]]) -> NoReturn:
    # Until the node exists there is nothing to tidy, and compiling an engine takes long.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _start_ros()
        _spin(create())
    except (UserError, OSError) as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        sys.exit(2)
    finally:
        rclpy.try_shutdown()
    sys.exit(0)


def _start_ros() -> None:
    for flag, argument in pairwise(sys.argv):
        if flag == "--params-file":
            read_sections(Path(argument))  # reports a mistake more clearly than ROS's parser
    try:
        # rclpy's own handler would end the context before a last command could be sent.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise UserError(one_line(error)) from error


def _spin(node: BaseNode[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(node, "finished", True))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not node.finished and node.failure is None:
            executor.spin_once(timeout_sec=0.1)
    finally:
        # Python restores the default handlers as it exits; ignore a second Ctrl-C meanwhile.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        node.close()
        executor.shutdown()
        node.destroy_node()
    if node.failure is not None:
        raise node.failure
