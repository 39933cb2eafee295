"""Spread the states of a large game over the cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numba
from tqdm import tqdm

from drmg.support import checks

#: The work in one block, in table entries: enough to hide a call, little enough that Ctrl-C is heard between two.
BLOCK_WORK = 50_000

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Use at most `threads` threads within the block. The default is `NUMBA_NUM_THREADS`, or else every core."""
    token = _limit.set(checks.integer("threads", threads, 1))
    try:
        yield
    finally:
        _limit.reset(token)


def state_blocks(num_states: int, work: int) -> list[slice]:
    """Cut the states into blocks, given the work of one step. The cut never depends on the number of threads."""
    size = max(1, num_states * BLOCK_WORK // max(work, 1))
    return [slice(first, min(first + size, num_states)) for first in range(0, num_states, size)]


def is_small(horizon: int, work: int) -> bool:
    """Whether a game with this work a step is one block, and so quick that all its steps fit in one compiled call."""
    return work <= BLOCK_WORK and horizon * work <= 20 * BLOCK_WORK


def backward(
    horizon: int, blocks: list[slice], task: Callable[[int], Callable[[slice], object]], label: str = ""
) -> None:
    """From the last step to the first, run `task(step)` on every block. With a `label`, a long job shows a bar."""
    steps = range(horizon - 1, -1, -1)
    if len(blocks) == 1:
        for step in steps:
            task(step)(blocks[0])
        return
    bar = tqdm(total=horizon * len(blocks), desc=label, unit="block", delay=1, leave=False, disable=not label)
    threads = _limit.get() or numba.config.NUMBA_NUM_THREADS
    with bar, ThreadPoolExecutor(threads) as pool:
        spread: Callable[..., Iterator[object]] = pool.map if threads > 1 else map
        for step in steps:
            for _ in spread(task(step), blocks):
                bar.update()
