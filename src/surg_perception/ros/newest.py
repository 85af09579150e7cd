"""A hand-over between two threads in which the newest item wins."""

import threading
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Newest(Generic[_Item]):
    def __init__(self) -> None:
        self.dropped = 0
        self._item: _Item | None = None
        self._closed = False
        self._changed = threading.Condition()

    def put(self, item: _Item) -> None:
        with self._changed:
            self.dropped += self._item is not None
            self._item = item
            self._changed.notify()

    def take(self) -> _Item | None:
        """Waits for an item. None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._item is not None or self._closed)
            item, self._item = self._item, None
            return None if self._closed else item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
