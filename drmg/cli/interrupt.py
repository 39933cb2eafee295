"""Makes Ctrl-C prompt. Python hears it only between its own instructions, never inside the compiler or a solver."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_PATIENCE_SECONDS = 0.7


@contextmanager
def prompt_interrupt() -> Iterator[None]:
    """End the process if the block has not ended soon after Ctrl-C. That is safe: all writes are atomic."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()
    ended = threading.Event()

    def watch() -> None:
        while number := heard.recv(1):
            if number[0] == signal.SIGINT and not ended.wait(_PATIENCE_SECONDS):
                print("\ndrmg: interrupted", file=sys.stderr, flush=True)
                os._exit(INTERRUPTED)

    told.setblocking(False)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(told.fileno())
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(before)
        told.shutdown(socket.SHUT_WR)
        watcher.join()
        told.close()
        heard.close()
