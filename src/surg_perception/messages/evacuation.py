"""The controller's signals to and from messages."""

from dataclasses import fields, replace

from surg_perception.evacuation.signals import Command, DeviceState, SmokeReport, Status
from surg_perception.messages.images import Factory, Message, seconds
from surg_perception.smoke.reading import Smoke

# Marks a smoke level that is not live. A new field in SmokeLevel would break recorded bags.
_NOT_LIVE_PREFIX = "replay"


def smoke_sender_id(node_id: str, live: bool) -> str:
    return node_id if live else _NOT_LIVE_PREFIX + node_id


def read_smoke(message: Message, received: float, delay: float) -> SmokeReport:
    smoke = Smoke(message.probability, message.level, message.valid)
    node_id = message.sender_id.removeprefix(_NOT_LIVE_PREFIX)
    return SmokeReport(smoke, node_id, received, delay, live=node_id == message.sender_id)


def read_state(message: Message) -> DeviceState:
    values = {field.name: getattr(message, field.name) for field in fields(DeviceState)}
    return replace(DeviceState(**values), faults=tuple(message.faults))


def state_message(state: DeviceState, header: Message, make: Factory) -> Message:
    values = vars(state) | {"faults": list(state.faults)}
    return make("surg_msgs/msg/InsufflatorState", header=header, **values)


def read_command(message: Message) -> Command:
    return Command(
        message.evacuation_l_per_min,
        message.inflow_l_per_min,
        message.reason,
        message.state_sender_id,
        message.state_sequence,
        seconds(message.valid_for),
        sender_id=message.header.frame_id,
    )


def command_message(command: Command, header: Message, make: Factory) -> Message:
    """A live sender puts `command.sender_id` in the header's `frame_id`."""
    sec, nanosec = divmod(round(command.valid_for * 1e9), 10**9)
    return make(
        "surg_msgs/msg/InsufflatorCommand",
        header=header,
        evacuation_l_per_min=command.evacuation_l_per_min,
        inflow_l_per_min=command.inflow_l_per_min,
        reason=command.reason,
        state_sender_id=command.state_sender_id,
        state_sequence=command.state_sequence,
        valid_for=make("builtin_interfaces/msg/Duration", sec=sec, nanosec=nanosec),
    )


def status_message(status: Status, header: Message, make: Factory) -> Message:
    values = vars(status) | {"state": status.state.value, "mode": status.mode.value}
    return make("surg_msgs/msg/EvacuationStatus", header=header, **values)
