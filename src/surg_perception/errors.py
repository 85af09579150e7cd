"""Errors that a user can mend, each worded as one line."""

from pydantic import ValidationError


class UserError(Exception):
    """Bad input or set-up. Entry points print the message without a traceback."""


class FrameError(UserError):
    """One frame cannot be used; the next may be fine."""


def one_line(error: BaseException) -> str:
    """The cause of a library's error, short enough for a log line."""
    if isinstance(error, ValidationError):
        return "; ".join(
            f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ")
            + (f" (got {item['input']!r:.60})" if item["loc"] and item["type"] != "missing" else "")
            for item in error.errors()
        )
    return " ".join(str(error).split())[:400] or type(error).__name__
