"""The default endpoint, and the endpoints that the daemon refuses to bind."""

import os
import stat
from types import SimpleNamespace

import psutil
import pytest

from streamseg.demo import CLIP
from tests.support.processes import (
    UNPACED_OPTIONS,
    assert_refused,
    get_boundary_keys,
    parse_json_lines,
    run_streamseg,
)


@pytest.fixture(scope="class")
def default_endpoint(start_class_daemon, class_socket_directory):
    """Observations of `serve`, `status` and `listen`, each run with no endpoint."""
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(class_socket_directory)}
    daemon = start_class_daemon("--source", CLIP, *UNPACED_OPTIONS, endpoint=None, env=environment)
    daemon.wait_for_log("ready")
    socket_path = class_socket_directory / "streamseg/events.sock"
    return SimpleNamespace(
        directory_mode=stat.S_IMODE(socket_path.parent.stat().st_mode),
        socket_mode=stat.S_IMODE(socket_path.stat().st_mode),
        network_connections=psutil.Process(daemon.process.pid).net_connections("inet"),
        status_output=run_streamseg("status", env=environment).stdout,
        listen_output=run_streamseg("listen", "--tier=word", env=environment).stdout,
    )


class TestDefaultEndpoint:
    def test_is_accessible_only_to_its_owner(self, default_endpoint):
        assert default_endpoint.directory_mode == 0o700
        assert default_endpoint.socket_mode == 0o600

    def test_opens_no_network_port(self, default_endpoint):
        assert default_endpoint.network_connections == []

    def test_status_command_finds_it_without_starting_the_streams(self, default_endpoint):
        assert "no subscriber yet" in default_endpoint.status_output

    def test_listen_command_finds_it(self, default_endpoint, demo_segmentation):
        times = [event["time"] for event in parse_json_lines(default_endpoint.listen_output)]
        assert times == demo_segmentation.times("word").tolist()


def test_socket_of_running_daemon_is_not_replaced(start_daemon):
    daemon = start_daemon("--source", CLIP, *UNPACED_OPTIONS).wait_for_log("ready")
    result = run_streamseg("serve", "--source", CLIP, "--publish", daemon.endpoint)
    assert_refused(result, "already using", daemon.endpoint.removeprefix("ipc://"))
    with daemon.subscribe() as subscriber:
        assert get_boundary_keys(subscriber)


def test_regular_file_is_not_replaced(socket_directory):
    path = socket_directory / "file"
    path.write_text("data")
    result = run_streamseg("serve", "--source", CLIP, "--publish", f"ipc://{path}")
    assert_refused(result, "not a socket", path)
    assert path.read_text() == "data"


@pytest.mark.parametrize("endpoint", ["tcp://0.0.0.0:*", "tcp://*:*", "tcp://[::]:*"])
def test_unprotected_publish_endpoint_beyond_loopback_is_refused(endpoint):
    result = run_streamseg("serve", "--source", CLIP, "--publish", endpoint)
    assert_refused(result, endpoint, "daemon.curve")


def test_unprotected_accept_endpoint_beyond_loopback_is_refused(socket_directory):
    publish_option = f"--publish=ipc://{socket_directory}/events.sock"
    result = run_streamseg("serve", "--accept=tcp://0.0.0.0:*", publish_option)
    assert_refused(result, "tcp://0.0.0.0:*", "open to the network")
