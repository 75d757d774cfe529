"""The client side of systemd's notification protocol, sd_notify(3)."""

import os
import socket
import time
from contextlib import suppress

WATCHDOG_PINGS_PER_TIMEOUT = 4
SEND_TIMEOUT_SECONDS = 0.1


class SystemdNotifier:
    """Sends notifications to $NOTIFY_SOCKET, or does nothing if that variable is not set.

    Attributes:
        watchdog_interval_seconds: the time between pings; 0 if this process has no watchdog.
    """

    def __init__(self) -> None:
        self.watchdog_interval_seconds = _read_watchdog_timeout() / WATCHDOG_PINGS_PER_TIMEOUT
        address = os.environ.get("NOTIFY_SOCKET", "")
        # A leading "@" denotes the abstract socket namespace.
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._last_ping_at = 0.0
        self._last_status = ""

    def send(self, *assignments: str) -> None:
        """Send `assignments`, such as "READY=1", as one datagram. Send errors are ignored."""
        if not self._address:
            return
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
            notify_socket.settimeout(SEND_TIMEOUT_SECONDS)
            notify_socket.sendto("\n".join(assignments).encode(), self._address)

    def update_status(self, status: str) -> None:
        """Send `status` as the unit's status line, unless the previous call sent the same."""
        if status != self._last_status:
            self._last_status = status
            self.send(f"STATUS={status}")

    def ping_watchdog(self) -> None:
        """Reset the watchdog's timer, at most once in `watchdog_interval_seconds`."""
        now = time.monotonic()
        if 0 < self.watchdog_interval_seconds <= now - self._last_ping_at:
            self._last_ping_at = now
            self.send("WATCHDOG=1")


def _read_watchdog_timeout() -> float:
    """Return the watchdog's timeout in seconds; 0 if there is none, or it watches another PID."""
    process_id = str(os.getpid())
    if os.environ.get("WATCHDOG_PID", process_id) != process_id:
        return 0.0
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
