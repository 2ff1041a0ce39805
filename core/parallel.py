"""Sharing work among threads.

Work is always cut into the same pieces, so a result never depends on the number of threads.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = int(os.environ.get("NUMBA_NUM_THREADS", CORES))


def unreported(done: float) -> None:
    pass


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], report: Callable[[float], None] = unreported
) -> list[Result]:
    """``work`` applied to each item, in order, on as many threads as ``NUMBA_NUM_THREADS`` allows.

    The caller's thread works too, so calls can be nested. On it, ``report`` is told the share that is done.
    """
    waiting = deque(enumerate(items))
    count, results = len(waiting), dict[int, Result]()

    def serve(report: Callable[[float], None]) -> None:
        try:
            while job := _next(waiting):
                results[job[0]] = work(job[1])
                report(len(results) / count)
        finally:
            waiting.clear()  # after a failure or an interrupt, the other threads stop too

    others = [_pool(os.getpid()).submit(serve, unreported) for _ in range(min(count, THREADS) - 1)]
    try:
        serve(report)
    finally:
        begun = [other for other in others if not other.cancel()]
        wait(begun)
    for other in begun:
        other.result()
    return [results[n] for n in range(count)]


def in_blocks(
    work: Callable[[slice], Result], size: int, block: int, report: Callable[[float], None] = unreported
) -> list[Result]:
    """``work`` on an even number of equal slices of ``range(size)``, each of at most ``block``."""
    count = math.ceil(size / block)
    count += count % 2 if count > 1 else 0
    return in_parallel(
        work, (slice(size * i // count, size * (i + 1) // count) for i in range(count)), report
    )


def as_finished(
    work: Callable[[Item], Result],
    take: Callable[[], Item | None],
    width: int,
    threads: ThreadPoolExecutor | None = None,
) -> Iterator[tuple[Item, Result]]:
    """``work`` on whatever ``take`` gives, ``width`` items at a time, each with its result as it ends.

    ``take`` is asked again after each result, so one item can lead to others. With a width of one, all is
    done on the caller's thread. Several callers can share ``threads``, which then bounds them together.
    """
    if width == 1:
        yield from ((item, work(item)) for item in iter(take, None))
        return
    running: dict[Future[Result], Item] = {}
    with ExitStack() as stack:
        threads = threads or stack.enter_context(ThreadPoolExecutor(width, "flimfuse"))
        stack.callback(lambda: [future.cancel() for future in running])
        while True:
            while len(running) < width and (item := take()) is not None:
                running[threads.submit(work, item)] = item
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def spans(length: int, size: int) -> list[slice]:
    """``range(length)`` cut into consecutive slices of at most ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads for this process: those of a parent that forked do not exist here."""
    return ThreadPoolExecutor(max(THREADS - 1, 1), "flimfuse")
