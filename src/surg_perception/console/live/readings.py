"""The last word on each topic, as the page shows it. What is stale is None, never the old value."""

import math
import time
from collections import deque
from typing import Any, NamedTuple

from surg_perception.drawing.overlay import tool_colour
from surg_perception.messages.images import Message
from surg_perception.messages.results import VIEW_CODES

Json = dict[str, Any]
MAX_AGE_S = 0.5  # of a frame's results and of the insufflator's reports
HISTORY_S, HISTORY_PERIOD_S = 300, 0.5
_MAX_REPORT_AGE_S = 2.5  # of what comes once a second
_VIEWS = {code: view.value for view, code in VIEW_CODES.items()}


class Sample(NamedTuple):
    time: float
    smoke: float | None
    flow: float | None
    pressure: float | None


class Readings:
    """The executor's thread writes, and the server's reads."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Message, float]] = {}
        self._history: deque[Sample] = deque(maxlen=round(HISTORY_S / HISTORY_PERIOD_S))

    def put(self, name: str, message: Message, delay_s: float = 0.0) -> None:
        """`name` is a topic, or a node for its diagnostics. `delay_s` is its age on arrival."""
        self._last[name] = message, time.monotonic() - delay_s

    def fresh(self, name: str, max_age_s: float = MAX_AGE_S) -> Message | None:
        message, when = self._last.get(name, (None, -math.inf))
        return message if time.monotonic() - when <= max_age_s else None

    def diagnostics(self, node: str) -> dict[str, str]:
        """A node's values, with its problem or "ok" under "message". Empty if it is silent."""
        status = self.fresh(node, _MAX_REPORT_AGE_S)
        if status is None:
            return {}
        return {pair.key: pair.value for pair in status.values} | {"message": status.message}

    def sample(self) -> None:
        device = self._device() or {}
        values = self._smoke_level(), device.get("flow"), device.get("pressure")
        self._history.append(Sample(time.monotonic(), *values))

    def history(self, after: float) -> list[Sample]:
        return [sample for sample in self._history.copy() if sample.time > after]

    def to_json(self) -> Json:
        view, source = self.fresh("view/status"), self.fresh("camera/source")
        status = self.fresh("insufflator/status")
        return {
            "perception": self.diagnostics("perception") or None,
            "capture": self.diagnostics("capture") or None,
            "view": view and _VIEWS.get(view.status, "unknown"),
            "source": source and {"live": source.live, "why_not_live": source.why_not_live},
            "smoke": self._smoke_level(),
            "device": self._device(),
            "controller": status and {"state": status.state, "reason": status.reason},
            "instruments": self._instruments(),
        }

    def _smoke_level(self) -> float | None:
        smoke = self.fresh("smoke/level")
        return _finite(smoke.level) if smoke and smoke.valid else None

    def _device(self) -> Json | None:
        state = self.fresh("insufflator/state")
        return state and {
            "flow": _finite(state.evacuation_l_per_min),
            "pressure": _finite(state.pressure_mmhg),
            "simulated": state.simulated,
        }

    def _instruments(self) -> Json | None:
        detections, tips = self.fresh("instruments/detections"), self.fresh("instruments/tips")
        if detections is None or tips is None or not detections.valid:
            return None
        tip_of = {tip.track_id: tip for tip in tips.tips}
        tools = [
            _tool(tool, tip_of[tool.track_id])
            for tool in detections.instruments
            if tool.track_id in tip_of
        ]
        return {"sender_id": tips.sender_id, "tools": sorted(tools, key=lambda tool: tool["id"])}


def _tool(tool: Message, tip: Message) -> Json:
    position = tool.pose.pose.position
    return {
        "id": tool.track_id,
        "type": tool.type,
        "colour": "#{2:02x}{1:02x}{0:02x}".format(*tool_colour(tool.track_id)),
        "arm": tip.arm,
        "tip_valid": tip.valid,
        "why_no_tip": tip.why_not_valid,
        "pose_method": tool.pose_method,
        "distance_m": _finite(math.hypot(position.x, position.y, position.z)),
        "why_no_pose": tool.why_no_pose,
    }


def _finite(value: float) -> float | None:
    """JSON has no NaN."""
    return round(value, 4) if math.isfinite(value) else None
