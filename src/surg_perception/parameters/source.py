"""Tells a camera from a recording in `source`, and keeps a URL's secrets out of sight.

The launch file imports this under the system's Python, so it needs the standard library alone.
"""

import re
from pathlib import Path

from surg_perception.errors import UserError

# Carries a camera's whole URL to the capture node. ROS publishes parameters, and launch logs them.
URL_VARIABLE = "SURG_CAMERA_URL"
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_URL = re.compile(r"(?P<scheme>\w+)://([^/?#]*@)?(?P<host>[\w.\-\[\]:]+)([/?#][^@]*)?")


def is_url(source: str) -> bool:
    """Also a mistyped one, which must not be echoed as a missing file's name."""
    return re.search(r"://|(^|/)\s*(rtsp|http)s?(:|//)", source, re.IGNORECASE) is not None


def is_camera(source: str) -> bool:
    return (
        is_url(source)
        or source.startswith(("/dev/video", "/dev/v4l/"))
        or (source.startswith("/dev/") and Path(source).is_char_device())
    )


def public_name(source: str) -> str:
    """A URL's scheme and host alone: cameras take passwords in the path and the query too.

    Raises UserError, which does not quote it, for a URL that cannot be a camera's.
    """
    if not is_url(source):
        return source
    url = _URL.fullmatch(source)
    if url is None or not re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", url["host"]):
        raise UserError(
            "the camera's URL is malformed; in a password or path, write / as %2F, ? as %3F, "
            "# as %23 and @ as %40"
        )
    if url["scheme"] not in _SCHEMES:
        raise UserError(f"a camera's URL must start with one of {'://, '.join(_SCHEMES)}://")
    return f"{url['scheme']}://{url['host']}"
