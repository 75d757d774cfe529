"""Pipes: how to recognize one, and how to stop a blocked read of one."""

import io
import os
import select
import threading
from collections.abc import Buffer
from pathlib import Path
from typing import override

#: The path that stands for standard input.
STDIN = Path("-")

_STOP_POLL_MILLISECONDS = 200


def is_pipe(path: Path) -> bool:
    """Return whether `path` is standard input, a FIFO or a character device."""
    return path == STDIN or path.is_fifo() or path.is_char_device()


class StoppableFile(io.FileIO):
    """A readable file or pipe that reports end of file once an event is set.

    It polls instead of blocking in `read`, because an abandoned read would consume the first
    bytes that are meant for the pipe's next reader.

    Args:
        file: a path, or a file descriptor that stays open after `close`.
        stop_event: may be set by another thread or by a signal handler.
    """

    def __init__(self, file: Path | int, stop_event: threading.Event) -> None:
        super().__init__(file, closefd=isinstance(file, Path), opener=_open_without_blocking)
        self._stop_event = stop_event
        self._poller = select.poll()
        self._poller.register(self, select.POLLIN)

    @override
    def readinto(self, buffer: Buffer) -> int:
        while not self._stop_event.is_set():
            is_readable = self._poller.poll(_STOP_POLL_MILLISECONDS)
            if is_readable and not self._stop_event.is_set():
                return super().readinto(buffer) or 0
        return 0


def _open_without_blocking(path: str, flags: int) -> int:
    """Return a blocking descriptor, without waiting for a FIFO's writer to open it."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
