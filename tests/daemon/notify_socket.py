"""A mock of systemd's end of the sd_notify protocol."""

import socket
import time

from tests.support.processes import TIMEOUT_SECONDS, collect_until


class NotifySocket:
    """Receives a daemon's notifications. The daemon must be started with `environment`."""

    def __init__(self, directory, watchdog_seconds=0.0):
        path = str(directory / "notify")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(path)
        watchdog_microseconds = round(watchdog_seconds * 1e6)
        self.environment = {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": str(watchdog_microseconds)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def receive_notifications(self, duration_seconds):
        """Yield each assignment that is queued, or that arrives within `duration_seconds`."""
        deadline = time.monotonic() + duration_seconds
        while time.monotonic() < deadline:
            self._socket.settimeout(max(0.001, deadline - time.monotonic()))
            try:
                datagram = self._socket.recv(4096)
            except TimeoutError:
                return
            yield from datagram.decode().splitlines()

    def wait_for_notification(self, prefix):
        """Return the assignments up to and including the first that starts with `prefix`."""
        notifications = self.receive_notifications(TIMEOUT_SECONDS)
        return collect_until(notifications, lambda assignment: assignment.startswith(prefix))
