"""Binds a ZeroMQ socket to ipc and TCP endpoints, rejecting unsafe or occupied ones."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import zmq

from streamseg.config import DaemonSettings
from streamseg.daemon.access import enable_curve, is_host_allowed
from streamseg.errors import EndpointError
from streamseg.protocol.endpoints import get_socket_path, is_listening

#: A socket file gets mode 0o600, or 0o660 with `daemon.group_access`.
OWNER_ACCESS_UMASK = 0o177
GROUP_ACCESS_UMASK = 0o117


def bind_endpoints(
    socket: zmq.Socket[bytes],
    endpoints: list[str],
    settings: DaemonSettings,
    resources: ExitStack,
    purpose: Literal["publish", "accept"],
) -> list[str]:
    """Bind `socket` to every endpoint, with the access control that `settings` specifies.

    Args:
        socket: a socket that is not bound yet.
        endpoints: each is ipc:///PATH or tcp://HOST:PORT.
        settings: supplies `group_access`, `curve` and `open`.
        resources: receives the cleanup of socket files, lock files and the authenticator.
        purpose: the setting that `endpoints` came from, for error messages.

    Returns:
        The bound endpoints, with any wildcard port resolved.

    Raises:
        EndpointError: an endpoint is malformed, in use, or unprotected beyond loopback.
    """
    bound_endpoints = []
    # Socket options are copied at each bind. "ipc" sorts before "tcp", so it stays free of CURVE.
    for requested_endpoint in sorted(endpoints):
        endpoint = requested_endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")
        try:
            if path := get_socket_path(endpoint):
                _bind_ipc(socket, path, settings, resources)
            else:
                _bind_tcp(socket, endpoint, settings, resources)
        except (zmq.ZMQError, OSError) as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise EndpointError(
                f"cannot {purpose} on {endpoint}: {cause}; choose another endpoint"
            ) from None
        bound_endpoints.append(socket.getsockopt_string(zmq.LAST_ENDPOINT))
    return bound_endpoints


def _bind_ipc(
    socket: zmq.Socket[bytes], path: Path, settings: DaemonSettings, resources: ExitStack
) -> None:
    if str(path).startswith("@") or str(path) == "*":
        raise EndpointError(
            f"ipc://{path} is an abstract or wildcard address, whose access cannot be restricted;"
            " give a file path"
        )
    # ZeroMQ would silently replace whatever is at the path.
    if os.path.lexists(path) and (path.is_symlink() or not path.is_socket()):
        raise EndpointError(
            f"{path} exists and is not a socket, so it is not replaced; choose another path"
        )
    if not _lock_socket_path(path, resources) or is_listening(path):
        raise EndpointError(
            f"another daemon is already using {path}; stop it or choose another path"
        )
    previous_umask = os.umask(GROUP_ACCESS_UMASK if settings.group_access else OWNER_ACCESS_UMASK)
    try:
        socket.bind(f"ipc://{path}")
    finally:
        os.umask(previous_umask)
    resources.callback(path.unlink, missing_ok=True)


def _lock_socket_path(path: Path, resources: ExitStack) -> bool:
    """Lock the file `path`.lock until `resources` closes; return False if it is already locked."""
    descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
    resources.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _bind_tcp(
    socket: zmq.Socket[bytes], endpoint: str, settings: DaemonSettings, resources: ExitStack
) -> None:
    if not is_host_allowed(_parse_tcp_host(endpoint), settings):
        raise EndpointError(
            f"{endpoint} would be open to the network; use 127.0.0.1, set [daemon.curve],"
            " or set daemon.open = true"
        )
    if settings.curve and not socket.curve_server:
        enable_curve(socket, settings.curve, resources)
    socket.ipv6 = "[" in endpoint
    socket.bind(endpoint)


def _parse_tcp_host(endpoint: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(endpoint)
        if parts.scheme == "tcp":
            return parts.hostname or ""
    raise EndpointError(f"{endpoint!r} is not an endpoint; give ipc:///PATH or tcp://HOST:PORT")
