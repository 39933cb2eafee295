"""Spread the states of a large game over the cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numba
from tqdm import tqdm

from drmg.support import checks

#: The work in one block, in table entries: enough to hide a call, little enough that Ctrl-C is heard between two.
BLOCK_WORK = 50_000

#: Does a block's work. It returns what may take long, for the calling thread to do: only that one hears Ctrl-C.
BlockTask: TypeAlias = Callable[[slice], Callable[[], None] | None]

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


def backward(horizon: int, blocks: list[slice], task: Callable[[int], BlockTask], label: str = "") -> None:
    """From the last step to the first, run `task(step)` on every block. With a `label`, a long job shows a bar."""
    shown = bool(label) and len(blocks) > 1
    threads = min(len(blocks), _limit.get() or numba.config.NUMBA_NUM_THREADS)
    with ExitStack() as stack:
        spread: Any = stack.enter_context(ThreadPoolExecutor(threads)).map if threads > 1 else map
        if shown:
            bar = stack.enter_context(tqdm(total=horizon * len(blocks), desc=label, unit="block", delay=1, leave=False))
        for step in reversed(range(horizon)):
            # Closing the results cancels the blocks that have not started, should this thread be interrupted.
            with closing(each for each in spread(task(step), blocks)) as results:
                for remainder in results:
                    if remainder is not None:
                        remainder()
                    if shown:
                        bar.update()
