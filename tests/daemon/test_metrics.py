"""Prometheus metrics, and the health of the inputs that they report."""

import stat
import urllib.request
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families

from streamseg import Sender
from streamseg.demo import CLIP
from tests.support.processes import assert_refused, collect_until, parse_json_lines, run_streamseg

#: The quote in a name must be escaped in a label.
EXPECTED_SIGNALS = {"normal": "ok", "muted": "silent", 'lou"d': "clipping"}


def scrape_metrics(port):
    """Return the samples that are served on `port`, bypassing any HTTP proxy."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


@pytest.fixture(scope="class")
def monitoring_outcome(start_class_daemon, class_socket_directory, demo_samples):
    """Observations of a daemon with group access, and a normal, a muted and a clipping source."""
    speech = np.tile(demo_samples[8000:30_000], 200)
    audio_by_name = {"normal": speech, "muted": 0 * speech, 'lou"d': (speech * 30).clip(-1, 1)}
    source_options = []
    for name, samples in audio_by_name.items():
        path = class_socket_directory / f"{name}.wav"
        soundfile.write(path, samples, 16_000)
        source_options.append(f"--source={path}")
    daemon = start_class_daemon(*source_options, "--speed=8", "--metrics=0", "--group-access")
    with daemon.subscribe() as subscriber:
        collect_until(subscriber, lambda event: getattr(event, "signal", "") == "silent")
    (listener,) = psutil.Process(daemon.process.pid).net_connections("inet")
    return SimpleNamespace(
        status_result=run_streamseg("status", "--connect", daemon.endpoint, "--json"),
        metrics_host=listener.laddr.ip,
        samples=scrape_metrics(listener.laddr.port),
        socket_mode=stat.S_IMODE((class_socket_directory / "events.sock").stat().st_mode),
    )


class TestMonitoredSources:
    def test_metrics_report_each_signal(self, monitoring_outcome):
        signals = {
            sample.labels["stream"]: sample.labels["signal"]
            for sample in monitoring_outcome.samples
            if sample.name == "streamseg_signal" and sample.value
        }
        assert signals == EXPECTED_SIGNALS

    def test_status_command_reports_each_signal_and_fails(self, monitoring_outcome):
        statuses = parse_json_lines(monitoring_outcome.status_result.stdout)
        assert {status["stream"]: status["signal"] for status in statuses} == EXPECTED_SIGNALS
        assert monitoring_outcome.status_result.returncode == 1

    def test_metrics_bind_to_loopback_by_default(self, monitoring_outcome):
        assert monitoring_outcome.metrics_host == "127.0.0.1"

    def test_group_access_makes_socket_group_writable(self, monitoring_outcome):
        assert monitoring_outcome.socket_mode == 0o660


def measure_after_calls(daemon, indices):
    """Make one short call for each index, and return the daemon's metrics and memory use."""
    for index in indices:
        with Sender(daemon.accept_endpoint, f"short-{index}", 8000, "mulaw") as sender:
            sender.send(bytes(480))
    samples = scrape_metrics(daemon.metrics_port)
    return SimpleNamespace(
        series=[(sample.name, sample.labels) for sample in samples],
        values={sample.name: sample.value for sample in samples},
        resident_bytes=psutil.Process(daemon.process.pid).memory_info().rss,
    )


@pytest.fixture(scope="class")
def short_calls(ingest_daemon):
    """Measurements before and after 300 calls, which follow 50 calls of warm-up."""
    before = measure_after_calls(ingest_daemon, range(50))
    after = measure_after_calls(ingest_daemon, range(50, 350))
    return SimpleNamespace(before=before, after=after)


class TestManyShortCalls:
    def test_each_call_is_counted(self, short_calls):
        name = "streamseg_calls_total"
        assert short_calls.after.values[name] - short_calls.before.values[name] == 300

    def test_no_call_stays_open(self, short_calls):
        assert short_calls.after.values["streamseg_open_calls"] == 0

    def test_no_series_is_added(self, short_calls):
        assert short_calls.after.series == short_calls.before.series

    def test_memory_does_not_grow(self, short_calls):
        assert short_calls.after.resident_bytes - short_calls.before.resident_bytes < 3e6


@pytest.mark.parametrize("address", ["abc", "localhost:", "65536"])
def test_malformed_address_is_named_with_the_expected_form(address, socket_directory):
    endpoint = f"ipc://{socket_directory}/events.sock"
    result = run_streamseg("serve", f"--source={CLIP}", "--publish", endpoint, "--metrics", address)
    assert_refused(result, repr(address), "PORT or HOST:PORT")
