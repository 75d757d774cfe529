"""Turns a termination signal into the end of a pipe, so that the results so far are written.

A live pipe never ends by itself. While one is read, the first SIGINT, SIGTERM or SIGHUP sets an
event that makes the reader see end-of-file, after the bytes that it has already buffered. A second
SIGINT, or any of these signals while no pipe is read, exits with status 128 + the signal number.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, NoReturn, Protocol, Self

from streamseg.errors import AudioError
from streamseg.sources.pipes import is_pipe

# The command line imports this module at startup, and `discovery` would load NumPy.
if TYPE_CHECKING:
    from streamseg.batch.discovery import InputRecording

#: A process that handles a signal by exiting has this status plus the signal number.
SIGNAL_EXIT_STATUS_BASE = 128


class StoppableJob[Result](Protocol):
    """Processes one recording, whose input ends early once `stop_event` is set."""

    def __call__(
        self, recording: InputRecording, /, *, stop_event: threading.Event | None = None
    ) -> Result: ...


def exit_for_signal(signal_number: int) -> NoReturn:
    """Raise `SystemExit` with the status that a shell reports for death by that signal."""
    sys.exit(SIGNAL_EXIT_STATUS_BASE + signal_number)


class PipeSignalHandler:
    """A context manager that handles signals if any of `input_paths` is a pipe.

    In that case it must be entered in the main thread, and the jobs must run there.

    Attributes:
        has_pipe: whether any input is a pipe. If not, no handler is installed.
        stop_event: set once a signal has ended a pipe.
    """

    def __init__(self, input_paths: Iterable[Path]) -> None:
        self.has_pipe = any(is_pipe(path) for path in input_paths)
        self.stop_event = threading.Event()
        self._stop_signal: int | None = None
        self._is_reading_pipe = False
        self._restore_stack = ExitStack()

    def __enter__(self) -> Self:
        if not self.has_pipe:
            return self
        signal_numbers = [signal.SIGINT, signal.SIGTERM]
        # Under nohup, SIGHUP must stay ignored.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal_numbers.append(signal.SIGHUP)
        for signal_number in signal_numbers:
            previous_handler = signal.signal(signal_number, self._handle_signal)
            self._restore_stack.callback(signal.signal, signal_number, previous_handler)
        return self

    def __exit__(self, *_: object) -> None:
        self._restore_stack.close()

    def wrap_job[Result](self, job: StoppableJob[Result]) -> Callable[[InputRecording], Result]:
        """Return a job that passes `stop_event` to `job` for each recording that is a pipe."""
        return partial(self._run_job, job) if self.has_pipe else job

    def _run_job[Result](self, job: StoppableJob[Result], recording: InputRecording) -> Result:
        # This stays set until the next job, so that a late signal cannot discard a pipe's output.
        self._is_reading_pipe = is_pipe(recording.path)
        if not self._is_reading_pipe:
            return job(recording)
        try:
            return job(recording, stop_event=self.stop_event)
        except AudioError:
            # A FIFO that is stopped while it waits for its writer appears empty, but was not read.
            if self._stop_signal is not None and recording.path.is_fifo():
                exit_for_signal(self._stop_signal)
            raise

    def _handle_signal(self, signal_number: int, _frame: FrameType | None) -> None:
        if self._stop_signal is not None:
            # Only SIGINT aborts: `timeout` sends SIGTERM to the command and again to its group.
            if signal_number == signal.SIGINT:
                exit_for_signal(signal_number)
            return
        if not self._is_reading_pipe:
            exit_for_signal(signal_number)
        # Assigned first, because a nested handler would deadlock on the lock in `Event.set`.
        self._stop_signal = signal_number
        self.stop_event.set()
