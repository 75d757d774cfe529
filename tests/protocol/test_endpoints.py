"""The default endpoint's directory, and key files."""

import stat

import pytest
import zmq.auth

from streamseg.errors import EndpointError
from streamseg.protocol.endpoints import get_user_endpoint, read_key_pair


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    return tmp_path / "streamseg"


def test_user_endpoint_is_in_a_private_directory(user_directory):
    assert get_user_endpoint() == f"ipc://{user_directory}/events.sock"
    assert stat.S_IMODE(user_directory.stat().st_mode) == 0o700


def test_user_directory_that_the_group_can_access_is_refused(user_directory):
    user_directory.mkdir()
    user_directory.chmod(0o750)
    with pytest.raises(EndpointError, match=f"{user_directory} .*drwxr-x---"):
        get_user_endpoint()


def test_public_key_file_is_refused_as_a_secret_key(tmp_path):
    public_path, _ = zmq.auth.create_certificates(tmp_path, "client")
    with pytest.raises(EndpointError, match=r"client\.key contains no secret key"):
        read_key_pair(public_path, secret=True)


def test_malformed_key_is_refused(tmp_path):
    (tmp_path / "short.key").write_text('curve\n    public-key = "abc"\n')
    with pytest.raises(EndpointError, match=r"short\.key is not a readable key"):
        read_key_pair(tmp_path / "short.key", secret=False)
