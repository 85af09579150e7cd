"""The controller's signals to and from messages."""

from dataclasses import fields, replace

from surg_perception.evacuation.signals import Command, DeviceState
from surg_perception.messages.images import Factory, Message, seconds
from surg_perception.smoke.reading import Smoke


def read_smoke(message: Message) -> Smoke:
    return Smoke(message.probability, message.level, message.valid)


def read_state(message: Message) -> DeviceState:
    values = {field.name: getattr(message, field.name) for field in fields(DeviceState)}
    return replace(DeviceState(**values), faults=tuple(message.faults))


def state_message(state: DeviceState, header: Message, make: Factory) -> Message:
    values = vars(state) | {"faults": list(state.faults)}
    return make("surg_msgs/msg/InsufflatorState", header=header, **values)


def read_command(message: Message) -> Command:
    values = {field.name: getattr(message, field.name) for field in fields(Command)}
    return replace(Command(**values), valid_for=seconds(message.valid_for))


def command_message(command: Command, header: Message, make: Factory) -> Message:
    sec, nanosec = divmod(round(command.valid_for * 1e9), 10**9)
    life = make("builtin_interfaces/msg/Duration", sec=sec, nanosec=nanosec)
    return make(
        "surg_msgs/msg/InsufflatorCommand", header=header, **vars(command) | {"valid_for": life}
    )
