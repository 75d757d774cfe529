"""Prometheus metrics, computed from the streams' statuses at each scrape."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import get_args, override

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamseg.daemon.ingest_server import IngestServer
from streamseg.daemon.registry import StreamRegistry
from streamseg.errors import EndpointError
from streamseg.events import Signal, State

MAX_PORT = 65535


def serve_metrics(address: str | int, registry: StreamRegistry, resources: ExitStack) -> None:
    """Serve the metrics of `registry` over HTTP from a background thread.

    Args:
        address: HOST:PORT, or PORT alone, which binds to loopback.
        registry: the streams to report on.
        resources: closing it closes the listening socket.

    Raises:
        EndpointError: `address` is malformed or cannot be bound.
    """
    host, _, port = str(address).rpartition(":")
    if not port.isdecimal() or int(port) > MAX_PORT:
        raise EndpointError(
            f"cannot serve metrics on {address!r}: expected PORT or HOST:PORT, with a PORT of at"
            f" most {MAX_PORT}"
        )
    collectors = CollectorRegistry()
    collectors.register(_StreamCollector(registry))
    try:
        server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", collectors)
    except (OSError, ValueError) as error:
        raise EndpointError(
            f"cannot serve metrics on {address}: {error}; give a free port"
        ) from None
    resources.callback(server.server_close)


class _StreamCollector(Collector):
    def __init__(self, registry: StreamRegistry) -> None:
        self._registry = registry

    @override
    def collect(self) -> Iterator[Metric]:
        yield from _collect_source_metrics(self._registry)
        if self._registry.ingest_server is not None:
            yield from _collect_call_metrics(self._registry.ingest_server)


def _collect_source_metrics(registry: StreamRegistry) -> list[Metric]:
    """Return the metrics that have a `stream` label for each source."""
    states = _create_gauge("state", "1 for the stream's current state", "state")
    signals = _create_gauge("signal", "1 for the input's current condition", "signal")
    levels = _create_gauge("level_dbfs", "The input's recent RMS level")
    lags = _create_gauge("lag_seconds", "Audio queued for the worker")
    durations = _create_counter("audio_seconds", "The stream's duration, gaps included")
    losses = _create_counter("lost_seconds", "Audio that was never segmented")
    boundary_counts = _create_counter("boundaries", "Boundaries published", "tier")
    for source in registry.sources:
        name = source.publisher.stream_name
        status = source.publisher.status
        for state in get_args(State.__value__):
            states.add_metric([name, state], status.state == state)
        for signal in get_args(Signal.__value__):
            signals.add_metric([name, signal], status.signal == signal)
        for tier in status.watermarks:
            boundary_counts.add_metric([name, tier], source.publisher.sent_counts[tier])
        levels.add_metric([name], status.level)
        lags.add_metric([name], source.lag_seconds)
        # The rate is 0 until the source has been opened.
        sample_rate = status.sample_rate or 1
        durations.add_metric([name], status.sample / sample_rate)
        losses.add_metric([name], status.lost_samples / sample_rate)
    return [states, signals, levels, lags, durations, losses, boundary_counts]


def _collect_call_metrics(server: IngestServer) -> Iterator[Metric]:
    """Yield totals with no labels, since a label for each call would have unbounded cardinality."""
    max_lag_seconds = max((call.lag_seconds for call in server.calls), default=0)
    yield GaugeMetricFamily("streamseg_open_calls", "Calls in progress", server.call_count)
    yield GaugeMetricFamily(
        "streamseg_call_lag_seconds", "The maximum queueing delay of any call", max_lag_seconds
    )
    totals = server.totals
    for name, description, value in (
        ("calls", "Calls accepted", totals.call_count),
        ("refusals", "Messages from senders that were refused", totals.refusal_count),
        ("call_audio_seconds", "The duration of ended calls, gaps included", totals.audio_seconds),
        ("call_lost_seconds", "Audio of ended calls that was never segmented", totals.lost_seconds),
    ):
        yield CounterMetricFamily(f"streamseg_{name}", description, value)


def _create_gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamseg_{name}", description, labels=["stream", *labels])


def _create_counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"streamseg_{name}", description, labels=["stream", *labels])
