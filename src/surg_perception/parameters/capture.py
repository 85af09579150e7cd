"""The capture node's parameters."""

from typing import Literal

from pydantic import Field, field_serializer

from surg_perception.parameters.source import public_name
from surg_perception.settings import Settings


class CaptureSettings(Settings):
    source: str = Field("", description="A V4L2 device, or an RTSP or HTTP stream's URL.")
    capture_size: str = Field(
        "",
        pattern=r"^(\d+x\d+)?$",
        description="Asked of a V4L2 device, such as `1280x720`. Empty: its current size.",
    )
    capture_rate_hz: float = Field(
        0.0, ge=0, le=1000, description="Asked of a V4L2 device. 0: its current rate."
    )
    capture_format: str = Field(
        "", description="Asked of a V4L2 device, such as `mjpeg` or `yuyv422`. Empty: any."
    )
    capture_stereo: Literal["none", "side-by-side", "top-bottom"] = Field(
        "none", description="How each frame holds both eyes."
    )

    @field_serializer("source")
    def _hide_secrets(self, source: str) -> str:
        return public_name(source)
