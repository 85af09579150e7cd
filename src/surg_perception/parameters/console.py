"""The console's parameters."""

from pydantic import Field

from surg_perception.settings import Settings


class ConsoleSettings(Settings):
    console_port: int = Field(
        8780, ge=0, le=65535, description="On 127.0.0.1. If it is taken, or 0: any free port."
    )
    console_recordings: str = Field(
        "out/recordings", min_length=1, description="The folder in which Record writes its bags."
    )
