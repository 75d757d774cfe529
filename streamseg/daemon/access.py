"""Access control for TCP endpoints, and the log of refused clients."""

import ipaddress
import logging
import time
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

import zmq

from streamseg.config import CurveSettings, DaemonSettings
from streamseg.errors import EndpointError
from streamseg.protocol.endpoints import read_key_pair

#: Refused clients keep reconnecting, so each distinct reason is logged once in this interval.
REFUSAL_LOG_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


def is_host_allowed(host: str, settings: DaemonSettings) -> bool:
    """Return whether `host` may be bound: it is loopback, or `curve` or `open` is set."""
    if settings.curve or settings.open:
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def enable_curve(socket: zmq.Socket[bytes], curve: CurveSettings, resources: ExitStack) -> None:
    """Require CURVE authentication on every endpoint that `socket` binds after this call.

    Starts the authenticator thread of the socket's context; closing `resources` stops it.

    Raises:
        EndpointError: `curve.secret_key` is not a secret key, or `curve.clients` has no key file.
    """
    from zmq.auth.thread import ThreadAuthenticator

    public_key, secret_key = read_key_pair(curve.secret_key, secret=True)
    if not any(curve.clients.glob("*.key")):
        raise EndpointError(
            f"daemon.curve.clients directory {curve.clients} contains no .key file;"
            " copy each client's public key into it"
        )
    # Without an authenticator, CURVE accepts any client key.
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    resources.callback(authenticator.stop)
    authenticator.configure_curve_callback(credentials_provider=_ClientKeyDirectory(curve.clients))
    socket.curve_publickey = public_key
    socket.curve_secretkey = secret_key or b""
    socket.curve_server = True


def log_refusal(reason: str) -> None:
    """Log that a client was refused, once per `reason` and `REFUSAL_LOG_INTERVAL_SECONDS`.

    A final ", not VALUE" in `reason` is omitted, since a client could vary it to flood the log.
    """
    reason_without_value, _, _ = reason.partition(", not ")
    interval_index = time.monotonic() // REFUSAL_LOG_INTERVAL_SECONDS
    _log_refusal_once(reason_without_value, interval_index)


@lru_cache(maxsize=64)
def _log_refusal_once(reason: str, _interval_index: float) -> None:
    logger.warning("refused a client: %s", reason)


class _ClientKeyDirectory:
    """Reads the directory at each handshake, so keys can be added and removed at any time."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def callback(self, _domain: str, client_key: bytes) -> bool:
        """Return whether a .key file contains `client_key`. pyzmq calls this method by name."""
        for path in self._directory.glob("*.key"):
            with suppress(EndpointError):
                public_key, _ = read_key_pair(path, secret=False)
                if public_key == client_key:
                    return True
        log_refusal(f"public key {client_key.decode()} is in no .key file in {self._directory}")
        return False
