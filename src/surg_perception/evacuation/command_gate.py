"""The device's half of the contract, for the simulator and for bridges to real devices."""

import math
import uuid
from collections import OrderedDict

from surg_perception.evacuation.signals import Command

LONGEST_LIFE_S = 1.0


class CommandGate:
    """Passes a command on only while the state that it answers is recent. Times are steady."""

    def __init__(self) -> None:
        self.sender_id = uuid.uuid4().hex
        self._sent: OrderedDict[int, float] = OrderedDict()
        self._sequence = 0
        self._answered = 0
        self._flows = 0.0, 0.0
        self._expires = -math.inf

    def next_sequence(self, now: float) -> int:
        """The number for a state that is about to be sent."""
        self._sequence += 1
        self._sent[self._sequence] = now
        while now - next(iter(self._sent.values())) > LONGEST_LIFE_S:
            self._sent.popitem(last=False)
        return self._sequence

    def offer(self, command: Command) -> None:
        flows = command.evacuation_l_per_min, command.inflow_l_per_min
        if flows[0] == 0 or not all(0 <= value < math.inf for value in (*flows, command.valid_for)):
            self._expires = -math.inf  # stopping needs no proof of freshness
            return
        sent = self._sent.get(command.state_sequence)
        ours = command.state_sender_id == self.sender_id
        if ours and sent is not None and command.state_sequence >= self._answered:
            self._answered, self._flows = command.state_sequence, flows
            self._expires = sent + min(command.valid_for, LONGEST_LIFE_S)

    def flows(self, now: float) -> tuple[float, float]:
        """The evacuation and compensating inflow in force, in L/min."""
        return self._flows if now < self._expires else (0.0, 0.0)
