"""Default endpoints, checks on ipc sockets, and CURVE key files."""

import os
import re
import socket
import stat
from pathlib import Path

from streamseg.errors import EndpointError

SYSTEM_SOCKET_PATH = Path("/run/streamseg/events.sock")
CONNECT_TIMEOUT_SECONDS = 1

#: A CURVE key: 32 bytes in the Z85 encoding.
_KEY_PATTERN = re.compile(rb"[-0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#]{40}")
_GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO


def get_user_endpoint() -> str:
    """Return this user's default endpoint, and create its private directory if necessary.

    Raises:
        EndpointError: the directory exists, and another user owns it or can access it.
    """
    directory = _get_user_directory()
    directory.mkdir(mode=0o700, exist_ok=True)
    metadata = directory.lstat()
    is_private = (
        stat.S_ISDIR(metadata.st_mode)
        and metadata.st_uid == os.getuid()
        and not metadata.st_mode & _GROUP_AND_OTHER_PERMISSIONS
    )
    if not is_private:
        raise EndpointError(
            f"{directory} is accessible to other users ({stat.filemode(metadata.st_mode)},"
            f" uid {metadata.st_uid}); remove it, or specify an endpoint"
        )
    return f"ipc://{directory}/events.sock"


def _get_user_directory() -> Path:
    if runtime_variable := os.environ.get("XDG_RUNTIME_DIR"):
        runtime_directory = Path(runtime_variable)
        if runtime_directory.is_dir() and runtime_directory.stat().st_uid == os.getuid():
            return runtime_directory / "streamseg"
    return Path(f"/tmp/streamseg-{os.getuid()}")


def find_endpoint() -> str:
    """Return a subscriber's default endpoint.

    That is this user's endpoint, unless no daemon listens there and the system daemon's directory
    exists.

    Raises:
        EndpointError: as for `get_user_endpoint` and `is_listening`.
    """
    user_endpoint = get_user_endpoint()
    has_user_daemon = is_listening(Path(user_endpoint.removeprefix("ipc://")))
    if not has_user_daemon and os.path.lexists(SYSTEM_SOCKET_PATH.parent):
        return f"ipc://{SYSTEM_SOCKET_PATH}"
    return user_endpoint


def get_socket_path(endpoint: str) -> Path | None:
    """Return the path of an `ipc://` endpoint, or None for any other transport."""
    return Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None


def is_listening(path: Path) -> bool:
    """Return whether a process accepts connections on the Unix socket at `path`.

    Raises:
        EndpointError: this user has no permission to connect to it.
    """
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(CONNECT_TIMEOUT_SECONDS)
        try:
            probe.connect(str(path))
        except PermissionError:
            raise EndpointError(
                f"no permission to use {path}; join the daemon's group, and log in again"
            ) from None
        except OSError:
            return False
    return True


def read_key_pair(path: Path | str, *, secret: bool) -> tuple[bytes, bytes | None]:
    """Read a CURVE key file that `streamseg keys` wrote.

    Args:
        path: a `.key` or `.key_secret` file.
        secret: whether the file must contain a secret key.

    Returns:
        The public key, and the secret key or None, both in Z85.

    Raises:
        EndpointError: the file is unreadable or malformed, or lacks a required secret key.
    """
    from zmq.auth.certs import load_certificate

    try:
        public_key, secret_key = load_certificate(path)
        is_valid = all(
            key is None or _KEY_PATTERN.fullmatch(key) for key in (public_key, secret_key)
        )
    except OSError, ValueError:
        is_valid = False
    if not is_valid:
        raise EndpointError(f"{path} is not a readable key file; create one with `streamseg keys`")
    if secret and secret_key is None:
        raise EndpointError(f"{path} contains no secret key; use the .key_secret file")
    return public_key, secret_key
