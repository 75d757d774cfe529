"""Generates the CURVE key pairs that authenticate and encrypt TCP connections."""

import os
import tempfile
from pathlib import Path

from zmq.auth.certs import create_certificates

from streamseg.errors import OutputError
from streamseg.files import TEMPORARY_PREFIX, translate_disk_full

PUBLIC_KEY_MODE = 0o644
SECRET_KEY_MODE = 0o600


def generate_key_pair(base_path: Path) -> tuple[Path, Path]:
    """Write a new key pair to `base_path` plus ".key" and ".key_secret".

    Returns:
        The paths of the public key and of the secret key, which only its owner can read.

    Raises:
        OutputError: either file exists, or the disk is full.
    """
    public_path = Path(f"{base_path}.key")
    secret_path = Path(f"{base_path}.key_secret")
    for path in (public_path, secret_path):
        if os.path.lexists(path):
            raise OutputError(f"{path} already exists and was not overwritten; choose another name")
    base_path.parent.mkdir(parents=True, exist_ok=True)
    # Only the owner can enter the temporary directory, and a partial pair never leaves it.
    with (
        translate_disk_full(secret_path),
        tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=base_path.parent) as directory,
    ):
        new_public_path, new_secret_path = map(Path, create_certificates(directory, "new"))
        new_public_path.chmod(PUBLIC_KEY_MODE)
        new_secret_path.chmod(SECRET_KEY_MODE)
        new_public_path.rename(public_path)
        new_secret_path.rename(secret_path)
    return public_path, secret_path
