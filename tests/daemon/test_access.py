"""CURVE authentication of subscribers and senders."""

import re
import shutil
from types import SimpleNamespace

import pytest
import zmq.auth

from streamseg import DaemonLostError, RefusedError, Sender, Subscriber
from streamseg.demo import CLIP
from tests.support.ports import find_free_port
from tests.support.processes import run_streamseg

CURVE_CONFIG_TEXT = "daemon.curve = {secret_key = 'server.key_secret', clients = 'clients'}"
REFUSAL_TIMEOUT_SECONDS = 0.8


@pytest.fixture(scope="class")
def key_directory(class_socket_directory):
    """Holds the key pairs "server" and "clients/allowed", both made by `streamseg keys`."""
    for name in ("server", "clients/allowed"):
        assert run_streamseg("keys", class_socket_directory / name).returncode == 0
    return class_socket_directory


@pytest.fixture(scope="class")
def curve_daemon(start_class_daemon, key_directory):
    """A daemon that publishes on TCP with CURVE, and on ipc."""
    ipc_endpoint = f"ipc://{key_directory}/events.sock"
    daemon = start_class_daemon(
        f"--source={CLIP}",
        "--speed=0.05",
        f"--publish={ipc_endpoint}",
        endpoint="tcp://127.0.0.1:*",
        config_text=CURVE_CONFIG_TEXT,
    )
    tcp_endpoint = re.search(r"tcp://\S+", daemon.wait_for_log("ready").log)[0]
    daemon.endpoint = tcp_endpoint
    daemon.endpoints_by_transport = {"tcp": tcp_endpoint, "ipc": ipc_endpoint}
    return daemon


@pytest.fixture
def client_keys(tmp_path):
    """A new key pair, which the daemon does not know."""
    public_path, secret_path = zmq.auth.create_certificates(tmp_path, tmp_path.name)
    return SimpleNamespace(public_path=public_path, secret_path=secret_path)


class TestSubscribers:
    @pytest.mark.parametrize("transport", ["tcp", "ipc"])
    def test_listed_key_is_accepted(self, curve_daemon, key_directory, transport):
        with Subscriber(
            curve_daemon.endpoints_by_transport[transport],
            status=True,
            timeout=30,
            server_key=key_directory / "server.key",
            secret_key=key_directory / "clients/allowed.key_secret",
        ) as subscriber:
            assert next(subscriber).stream == "demo"

    def test_client_without_keys_is_refused(self, curve_daemon):
        subscriber = curve_daemon.subscribe(timeout=REFUSAL_TIMEOUT_SECONDS)
        with subscriber, pytest.raises(DaemonLostError):
            next(subscriber)

    def test_wrong_server_key_is_refused_and_logged(self, curve_daemon, client_keys):
        subscriber = curve_daemon.subscribe(
            timeout=REFUSAL_TIMEOUT_SECONDS,
            server_key=client_keys.public_path,
            secret_key=client_keys.secret_path,
        )
        with subscriber, pytest.raises(DaemonLostError):
            next(subscriber)
        curve_daemon.wait_for_log("check its server key")

    def test_revoked_key_is_refused_and_logged(self, curve_daemon, key_directory, client_keys):
        keys = {"server_key": key_directory / "server.key", "secret_key": client_keys.secret_path}
        listed_path = key_directory / "clients/temporary.key"
        shutil.copy(client_keys.public_path, listed_path)
        with curve_daemon.subscribe(**keys) as subscriber:
            next(subscriber)
        listed_path.rename(listed_path.with_suffix(".revoked"))
        subscriber = curve_daemon.subscribe(timeout=REFUSAL_TIMEOUT_SECONDS, **keys)
        with subscriber, pytest.raises(DaemonLostError):
            next(subscriber)
        public_key, _ = zmq.auth.load_certificate(client_keys.public_path)
        curve_daemon.wait_for_log(f"{public_key.decode()} is in no .key file")

    def test_refused_subscriber_connects_once_its_key_is_added(
        self, curve_daemon, key_directory, client_keys, caplog
    ):
        keys = {"server_key": key_directory / "server.key", "secret_key": client_keys.secret_path}
        with curve_daemon.subscribe(timeout=2, **keys) as subscriber:
            with pytest.raises(DaemonLostError, match="this client's key"):
                next(subscriber)
            shutil.copy(client_keys.public_path, key_directory / "clients")
            assert next(subscriber).stream == "demo"
        assert "this client's key" in caplog.text


@pytest.fixture(scope="class")
def curve_ingest_daemon(start_class_daemon, class_socket_directory):
    """A daemon that accepts calls on TCP with CURVE, from the sender that has `listed_keys`."""
    client_directory = class_socket_directory / "clients"
    client_directory.mkdir()
    server_key, _ = zmq.auth.create_certificates(class_socket_directory, "server")
    _, secret_key = zmq.auth.create_certificates(client_directory, "listed")
    accept_endpoint = f"tcp://127.0.0.1:{find_free_port()}"
    daemon = start_class_daemon("--accept", accept_endpoint, config_text=CURVE_CONFIG_TEXT)
    daemon.accept_endpoint = accept_endpoint
    daemon.listed_keys = {"server_key": server_key, "secret_key": secret_key}
    return daemon.wait_for_log("ready")


def make_call(daemon, name, **keys):
    with Sender(daemon.accept_endpoint, name, **keys) as sender:
        sender.send(bytes(640))


class TestSenders:
    def test_listed_key_opens_a_call(self, curve_ingest_daemon):
        make_call(curve_ingest_daemon, "allowed", **curve_ingest_daemon.listed_keys)
        curve_ingest_daemon.wait_for_log("allowed: receiving audio")

    def test_unlisted_key_opens_no_call(self, curve_ingest_daemon, client_keys):
        keys = curve_ingest_daemon.listed_keys | {"secret_key": client_keys.secret_path}
        with pytest.raises(RefusedError, match="key"):
            make_call(curve_ingest_daemon, "unlisted", **keys)
        assert "unlisted: receiving audio" not in curve_ingest_daemon.log

    def test_sender_without_keys_opens_no_call(self, curve_ingest_daemon):
        with pytest.raises(RefusedError, match="CURVE"):
            make_call(curve_ingest_daemon, "keyless")
        assert "keyless: receiving audio" not in curve_ingest_daemon.log
