"""`Sender` against a real daemon, and against an endpoint with no daemon."""

import subprocess
import sys

import numpy as np
import pytest

from streamseg import DaemonLostError, Sender
from streamseg.errors import AudioError, SettingsError
from tests.support.processes import TIMEOUT_SECONDS


@pytest.fixture
def unbound_endpoint(socket_directory):
    return f"ipc://{socket_directory}/unbound.sock"


def test_call_does_not_import_numba(ingest_daemon):
    code = f"""import sys, numpy, streamseg
with streamseg.Sender({ingest_daemon.accept_endpoint!r}, "imports", 8000, "mulaw") as sender:
    sender.send(numpy.zeros(160))
assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=TIMEOUT_SECONDS)


def test_unknown_encoding_is_rejected_with_the_valid_encodings(unbound_endpoint):
    with pytest.raises(SettingsError, match=r"encoding must be .*mulaw.*, not 'ulaw'"):
        Sender(unbound_endpoint, "call", encoding="ulaw")


def test_stereo_samples_are_rejected(unbound_endpoint):
    sender = Sender(unbound_endpoint, "call", timeout=0.2)
    with pytest.raises(AudioError, match=r"\(160, 2\)"), sender:
        sender.send(np.zeros((160, 2)))


def test_close_without_daemon_raises_with_remedy(unbound_endpoint):
    sender = Sender(unbound_endpoint, "call", timeout=0.2)
    sender.send(bytes(320))
    with pytest.raises(DaemonLostError, match="--accept"):
        sender.close()
