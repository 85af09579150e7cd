"""Threads that let reading, perceiving and writing overlap, with the frames kept in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AHEAD = 4


def prefetch(items: Iterable[_Item]) -> Generator[_Item, None, None]:
    """The same items and exceptions, in order. Close it to wait for the thread to end."""
    iterator = iter(items)

    def take() -> list[_Item]:
        for item in iterator:
            return [item]
        return []

    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(take) for _ in range(_AHEAD))
        while taken := waiting.popleft().result():
            waiting.append(thread.submit(take))
            yield taken[0]


def map_ahead(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[tuple[_Item, Future[_Result]], None, None]:
    """Each item with its result, computed on another thread. Close it to join that thread."""
    with ExitStack() as stack:
        # With few cores, another thread would be preempted while holding the GIL, and stall all.
        if len(os.sched_getaffinity(0)) > 2:
            items = stack.enter_context(closing(prefetch(items)))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        waiting: deque[tuple[_Item, Future[_Result]]] = deque()
        for item in items:
            waiting.append((item, thread.submit(function, item)))
            if len(waiting) > _AHEAD:
                yield waiting.popleft()
        yield from waiting
