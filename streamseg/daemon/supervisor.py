"""Runs a private daemon in a child process, and subscribes to it.

A daemon that holds the microphone must not outlive its only subscriber. It is terminated when the
`with` block ends. In case this process is killed first, a watchdog shell blocks on a pipe from this
process, and terminates the daemon when that pipe closes, which happens even after SIGKILL.
"""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Self

from streamseg.batch.signals import SIGNAL_EXIT_STATUS_BASE
from streamseg.client import Subscriber
from streamseg.errors import DaemonLostError
from streamseg.events import ALL_TIERS, Event, Status

#: After this long with no message, the supervisor checks that the daemon is still running.
POLL_INTERVAL_SECONDS = 0.3
#: A socket's path is limited to 107 bytes, which a deep TMPDIR could exceed.
_SOCKET_PARENT_DIRECTORY = "/tmp"


class SupervisedDaemon:
    """A context manager for `streamseg serve` on a temporary socket.

    Args:
        serve_arguments: the command's arguments, apart from those about publishing.

    Attributes:
        subscriber: connected to the daemon inside the block. Its statuses remain afterwards.
        error_output: after the block, the daemon's last line on stderr if it exited with an error,
            or else None.
        fatal_signal: after the block, the signal that killed the daemon, or None if there was none
            or it was a request to stop.
    """

    def __init__(self, serve_arguments: Sequence[str]) -> None:
        self._serve_arguments = serve_arguments
        self.error_output: str | None = None
        self.fatal_signal: signal.Signals | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            directory = stack.enter_context(
                tempfile.TemporaryDirectory(dir=_SOCKET_PARENT_DIRECTORY)
            )
            log_file = stack.enter_context(tempfile.TemporaryFile("w+"))
            endpoint = f"ipc://{directory}/events.sock"
            self._process = subprocess.Popen(self._build_command(endpoint), stderr=log_file)
            stack.callback(self._stop_daemon, log_file)
            watchdog = _start_watchdog(self._process.pid)
            stack.callback(_stop_watchdog, watchdog)
            self.subscriber = stack.enter_context(
                Subscriber(endpoint, ALL_TIERS, status=True, timeout=POLL_INTERVAL_SECONDS)
            )
            # Accept whichever tiers the daemon computes.
            self.subscriber.required_tiers.clear()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def iterate_events(
        self, report_waiting: Callable[[str], None] | None = None
    ) -> Iterator[Event]:
        """Yield the daemon's events until its source ends or it exits.

        Args:
            report_waiting: called with the reason why the source is waiting, when that changes.
        """
        waiting_reason = ""
        for event in self._receive_events():
            if (
                isinstance(event, Status)
                and event.state == "waiting"
                and event.detail != waiting_reason
            ):
                waiting_reason = event.detail
                if report_waiting:
                    report_waiting(waiting_reason)
            yield event

    def wait_for_exit(self) -> None:
        """Block until the daemon has exited by itself."""
        self._process.wait()

    def _build_command(self, endpoint: str) -> list[str]:
        # With -P, a module in the working directory cannot shadow an installed one.
        program = [sys.executable, "-P", "-m", "streamseg", "serve"]
        return [*program, "--wait-for-subscriber", f"--publish={endpoint}", *self._serve_arguments]

    def _receive_events(self) -> Iterator[Event]:
        while True:
            try:
                # Not `yield from`, which would close the subscriber along with this generator.
                for event in self.subscriber:  # noqa: UP028
                    yield event
                return
            except DaemonLostError:
                if self._process.poll() is not None:
                    return

    def _stop_daemon(self, log_file: IO[str]) -> None:
        self._process.terminate()
        status = self._process.wait()
        if 0 < status < SIGNAL_EXIT_STATUS_BASE:
            log_file.seek(0)
            self.error_output = "".join(log_file.readlines()[-1:])
        elif status < 0 and -status not in (signal.SIGINT, signal.SIGTERM):
            self.fatal_signal = signal.Signals(-status)


def _start_watchdog(daemon_pid: int) -> subprocess.Popen[bytes]:
    """Start the shell in its own process group, which the terminal's signals do not reach."""
    script = f"read _; kill {daemon_pid}"
    return subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0)


def _stop_watchdog(watchdog: subprocess.Popen[bytes]) -> None:
    watchdog.kill()
    watchdog.communicate()
