"""What the page's controls do. There is deliberately none that arms the controller."""

import asyncio

from aiohttp import web
from pydantic import Field
from rclpy.parameter import Parameter

from surg_perception.console.live.node import ConsoleNode
from surg_perception.console.live.recorder import Recorder
from surg_perception.console.live.services import Service
from surg_perception.errors import UserError
from surg_perception.parameters.perception import ThresholdSettings
from surg_perception.settings import Settings

_TRIGGER = "std_srvs/srv/Trigger"


class _Target(Settings):
    track_id: int = Field(ge=0, lt=2**32)  # 0 for none
    sender_id: str = ""  # of the perception node that gave this id


class _Count(Settings):
    pieces_in: int = Field(0, ge=-1000, le=1000)
    pieces_out: int = Field(0, ge=-1000, le=1000)


class _Dismissal(Settings):
    key: str = Field(max_length=64)


class _Recording(Settings):
    active: bool


class Actions:
    def __init__(self, node: ConsoleNode) -> None:
        self._node = node
        self._stop = Service(node, _TRIGGER, "insufflator/stop", "the controller")
        self._reset_gauze = Service(node, _TRIGGER, "gauze/reset", "perception")
        self._set_target = Service(
            node, "surg_msgs/srv/SetTarget", "instruments/set_target", "perception"
        )
        self._set_parameters = Service(
            node,
            "rcl_interfaces/srv/SetParametersAtomically",
            "perception/set_parameters_atomically",
            "perception",
        )
        self._changing_recorder = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/stop", self.stop),
            web.post("/target", self.target),
            web.post("/thresholds", self.thresholds),
            web.post("/record", self.record),
            web.post("/gauze/count", self.count),
            web.post("/gauze/dismiss", self.dismiss),
            web.post("/gauze/restore", self.restore),
            web.post("/gauze/reset", self.reset_gauze),
        ]

    async def stop(self, _: web.Request) -> web.Response:
        response = await self._stop.call()
        return _reply(response.success, response.message)

    async def target(self, request: web.Request) -> web.Response:
        target = _Target.model_validate_json(await request.read())
        tips = self._node.readings.fresh("instruments/tips")
        if target.track_id and (tips is None or tips.sender_id != target.sender_id):
            raise UserError("that picture is out of date")  # its ids may now mean other tools
        response = await self._set_target.call(track_id=target.track_id)
        return _reply(response.success, response.message)

    async def thresholds(self, request: web.Request) -> web.Response:
        given = ThresholdSettings.model_validate_json(await request.read())
        parameters = [
            Parameter(name, value=value).to_parameter_msg()
            for name, value in given.model_dump(exclude_none=True).items()
        ]
        result = (await self._set_parameters.call(parameters=parameters)).result
        return _reply(result.successful, result.reason)

    async def record(self, request: web.Request) -> web.Response:
        wanted, node = _Recording.model_validate_json(await request.read()), self._node
        async with self._changing_recorder:
            if node.recorder and node.recorder.is_active:
                if not wanted.active:
                    await asyncio.to_thread(node.recorder.close)
            elif wanted.active:
                node.recorder = await asyncio.to_thread(Recorder, node.recordings)
                node.get_logger().info(f"recording to {node.recorder.path}")
        return _reply()

    async def count(self, request: web.Request) -> web.Response:
        change = _Count.model_validate_json(await request.read())
        self._node.gauze.count(change.pieces_in, change.pieces_out)
        return _reply()

    async def dismiss(self, request: web.Request) -> web.Response:
        self._node.gauze.dismissed.add(_Dismissal.model_validate_json(await request.read()).key)
        return _reply()

    async def restore(self, _: web.Request) -> web.Response:
        self._node.gauze.dismissed.clear()
        return _reply()

    async def reset_gauze(self, _: web.Request) -> web.Response:
        if "gauze" in self._node.readings.diagnostics("perception").get("tasks", "gauze"):
            response = await self._reset_gauze.call()
            if not response.success:
                raise UserError(response.message)
        self._node.gauze.reset()
        return _reply()


def _reply(success: bool = True, message: str = "") -> web.Response:
    if not success:
        raise UserError(message)
    return web.json_response({"message": message})
