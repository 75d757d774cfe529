"""The daemon's main thread: startup, heartbeats, reloads and shutdown.

`Service` is a state machine over `Phase`. Each phase but the final two has a handler that returns
the next phase. Signal handlers only enqueue the signal's number, and every sleep is a timed read of
that queue, so signals take effect at known points. Slow work, such as loading a model, runs on a
background thread, so that heartbeats and watchdog pings continue.
"""

import gc
import logging
import math
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from enum import Enum, auto

from streamseg.config import Config
from streamseg.daemon.event_socket import EventSocket
from streamseg.daemon.registry import StreamRegistry
from streamseg.daemon.systemd import SystemdNotifier
from streamseg.daemon.warmup import load_models
from streamseg.protocol import events as protocol
from streamseg.sources.readers import validate_source

#: A worker that spends this long on one batch has stalled, and watchdog pings stop.
WORKER_STALL_SECONDS = 1.0
#: The main thread's polling interval in every phase but `SERVING`.
POLL_INTERVAL_SECONDS = 0.02
STARTUP_HEARTBEAT_INTERVAL_SECONDS = 1.0
#: The delay from the first subscription to the start of the streams, for the subscriber's other
#: subscriptions to arrive.
SUBSCRIPTION_GRACE_SECONDS = 0.1
#: A subscriber has caught up once this many consecutive polls find no backlog.
DRAIN_POLL_COUNT = 5
#: How long queued messages get to be delivered after a signal or an error.
LINGER_SECONDS = 0.5
DRAINING_LOG_MESSAGE = "all sources have ended; waiting for subscribers to read queued messages"

_STDERR_DESCRIPTOR = 2

logger = logging.getLogger(__name__)


class Phase(Enum):
    """The states of the service, in the order in which it enters them."""

    #: Models are loading. Sources are open, but no audio is read.
    WARMING_UP = auto()
    #: Ends at once unless `daemon.wait_for_subscriber` is set.
    AWAITING_SUBSCRIBER = auto()
    #: Streams are running; there may be none.
    SERVING = auto()
    #: Every source has ended, and subscribers may still have a backlog.
    DRAINING = auto()
    #: The final state once the sources have ended.
    DONE = auto()
    #: The final state after a termination signal, which can arrive in any phase.
    STOPPED = auto()


class Service:
    """The daemon. It installs signal handlers, so it must run on the main thread.

    Args:
        load_config: returns the configuration; called once here, and again at each SIGHUP.
    """

    # Created by `run`.
    _event_socket: EventSocket
    _registry: StreamRegistry

    def __init__(self, load_config: Callable[[], Config]) -> None:
        self._load_config = load_config
        self._config = load_config()
        #: A reload does not replace these.
        self._settings = self._config.daemon
        self._notifier = SystemdNotifier()
        self._phase = Phase.WARMING_UP
        self._signals = queue.SimpleQueue[int]()
        self._pending_reload: Future[Config] | None = None
        self._last_heartbeat_at = time.monotonic()
        self._had_terminal = os.isatty(_STDERR_DESCRIPTOR)
        self._start_streams_at = math.inf if self._settings.wait_for_subscriber else 0.0

    def run(self) -> bool:
        """Serve until every source has ended, or a termination signal arrives.

        Returns:
            False if the sources ended and at least one of them had failed; otherwise True.

        Raises:
            EndpointError: an endpoint or the metrics address cannot be bound.
            ModelError: a model cannot be loaded at startup.
        """
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda number, _frame: self._signals.put(number))
        self._event_socket = EventSocket(self._settings)
        try:
            self._registry = StreamRegistry(self._config, self._event_socket)
        except BaseException:
            self._event_socket.close()
            raise
        with ExitStack() as resources:
            resources.callback(self._shut_down)
            if self._settings.metrics is not None:
                from streamseg.daemon.metrics import serve_metrics

                serve_metrics(self._settings.metrics, self._registry, resources)
            self._registry.reconcile_streams(self._config.streams)
            self._run_phases()
            has_failure = any(source.failure_detail for source in self._registry.sources)
            return self._phase is Phase.STOPPED or not has_failure

    def _run_phases(self) -> None:
        handlers = {
            Phase.WARMING_UP: self._warm_up,
            Phase.AWAITING_SUBSCRIBER: self._await_subscriber,
            Phase.SERVING: self._serve_streams,
            Phase.DRAINING: self._drain_subscribers,
        }
        while self._phase in handlers:
            next_phase = handlers[self._phase]()
            # A signal that arrived during the handler takes precedence.
            if self._phase is not Phase.STOPPED:
                self._phase = next_phase

    def _warm_up(self) -> Phase:
        config_future = _run_in_background(lambda: load_models(self._config))
        while self._phase is Phase.WARMING_UP and not self._registry.has_failed:
            if config_future.done():
                self._finish_startup(config_future.result())
                break
            self._run_startup_tick("loading the engine, which is compiled on first use")
        return Phase.AWAITING_SUBSCRIBER

    def _finish_startup(self, config: Config) -> None:
        """Give the streams the loaded models in `config`, and report readiness."""
        self._config = config
        for source in self._registry.sources:
            source.processor.config = config.streams[source.publisher.stream_name]
        self._update_call_config()
        # All that is loaded so far is permanent. Unless it is frozen, every full garbage
        # collection traverses it, which stalls all streams.
        gc.freeze()
        self._notifier.send("READY=1", "STATUS=ready")
        if self._registry.ingest_server:
            logger.info("accepting calls on %s", ", ".join(self._registry.ingest_server.endpoints))
        logger.info("ready on %s", ", ".join(self._event_socket.endpoints))

    def _await_subscriber(self) -> Phase:
        self._finish_reload()
        if time.monotonic() >= self._start_streams_at or self._registry.has_failed:
            return Phase.SERVING
        self._run_startup_tick("no subscriber yet")
        return Phase.AWAITING_SUBSCRIBER

    def _run_startup_tick(self, detail: str) -> None:
        """Poll once before the streams start, with `detail` as each source's reason to wait."""
        subscriptions = set(self._event_socket.receive_subscriptions())
        now = time.monotonic()
        if subscriptions - {protocol.PROBE_TOPIC}:
            self._start_streams_at = min(self._start_streams_at, now + SUBSCRIPTION_GRACE_SECONDS)
        is_probed = protocol.PROBE_TOPIC in subscriptions
        is_heartbeat_due = now - self._last_heartbeat_at > STARTUP_HEARTBEAT_INTERVAL_SECONDS
        if is_probed or (is_heartbeat_due and not subscriptions):
            for source in self._registry.sources:
                source.publisher.status = source.publisher.status._replace(detail=detail)
            self._registry.send_heartbeats(is_probed=is_probed)
            self._last_heartbeat_at = now
        self._notifier.ping_watchdog()
        self._wait_for_signal(POLL_INTERVAL_SECONDS)

    def _serve_streams(self) -> Phase:
        # Called on each iteration, since a reload may have added sources.
        self._registry.start()
        watchdog_interval_seconds = self._notifier.watchdog_interval_seconds or math.inf
        self._wait_for_signal(min(self._settings.heartbeat, watchdog_interval_seconds))
        self._finish_reload()
        self._send_heartbeats()
        if self._are_workers_responsive():
            self._notifier.ping_watchdog()
        self._notifier.update_status(self._registry.format_summary())
        if self._registry.has_ended and not self._pending_reload:
            return Phase.DRAINING
        return Phase.SERVING

    def _send_heartbeats(self) -> None:
        is_probed = protocol.PROBE_TOPIC in self._event_socket.receive_subscriptions()
        self._registry.send_heartbeats(is_probed=is_probed)

    def _are_workers_responsive(self) -> bool:
        for source in self._registry.sources:
            # A worker that is blocked by a slow subscriber has not stalled.
            if (
                source.busy_seconds >= WORKER_STALL_SECONDS
                and not source.publisher.is_backpressured
            ):
                return False
        ingest_server = self._registry.ingest_server
        return ingest_server is None or ingest_server.is_responsive(WORKER_STALL_SECONDS)

    def _drain_subscribers(self) -> Phase:
        """Wait until no subscriber has a backlog.

        A subscriber whose messages were dropped may have missed `end`, so if any message was
        dropped, `end` is sent again at first and whenever a subscriber catches up.
        """
        recent_backlogs = deque[set[int]](maxlen=DRAIN_POLL_COUNT)
        previously_backlogged: set[int] | None = None
        while self._phase is Phase.DRAINING:
            self._wait_for_signal(POLL_INTERVAL_SECONDS)
            self._send_heartbeats()
            self._notifier.ping_watchdog()
            recent_backlogs.append(self._event_socket.find_backlogged_subscribers())
            if len(recent_backlogs) < DRAIN_POLL_COUNT:
                continue
            backlogged = set[int]().union(*recent_backlogs)
            if previously_backlogged is None and backlogged:
                logger.info(DRAINING_LOG_MESSAGE)
            has_caught_up = previously_backlogged is None or not previously_backlogged <= backlogged
            if has_caught_up and self._event_socket.has_dropped_messages:
                self._registry.resend_end_events()
            if not backlogged:
                break
            previously_backlogged = backlogged
        return Phase.DONE

    def _shut_down(self) -> None:
        # systemd enforces a timeout after STOPPING=1, but in DONE the wait below is unbounded.
        if self._phase is not Phase.DONE:
            self._notifier.send("STOPPING=1")
        self._registry.stop()
        delivery_thread = self._event_socket.close()
        delivery_thread.join(LINGER_SECONDS)
        if self._phase is Phase.DONE and delivery_thread.is_alive():
            logger.info(DRAINING_LOG_MESSAGE)
        while self._phase is Phase.DONE and delivery_thread.is_alive():
            self._wait_for_signal(POLL_INTERVAL_SECONDS)
            self._notifier.ping_watchdog()

    def _wait_for_signal(self, timeout_seconds: float) -> None:
        """Sleep for `timeout_seconds`, or until a signal arrives, and then handle that signal."""
        try:
            signal_number = self._signals.get(timeout=timeout_seconds)
        except queue.Empty:
            return
        # A closing terminal sends SIGHUP too, and that must not leave a microphone open.
        has_lost_terminal = os.isatty(_STDERR_DESCRIPTOR) != self._had_terminal
        if signal_number != signal.SIGHUP or has_lost_terminal:
            self._phase = Phase.STOPPED
        elif self._phase not in (Phase.DRAINING, Phase.DONE):
            self._notifier.send("RELOADING=1")
            self._pending_reload = _run_in_background(self._prepare_reload)

    def _prepare_reload(self) -> Config:
        """Load the configuration and its models, and validate each input that is not open."""
        config = self._load_config().resolve_reload(self._config)
        open_sources = [source.processor.config.source for source in self._registry.sources]
        for stream_config in config.streams.values():
            source = stream_config.source
            if not any(map(source.has_same_input, open_sources)):
                validate_source(source.input, source.options)
        return load_models(config)

    def _finish_reload(self) -> None:
        """Apply the pending reload if it has been prepared, or log why it has failed."""
        config_future = self._pending_reload
        if config_future is None or not config_future.done():
            return
        self._pending_reload = None
        try:
            self._config = config_future.result()
        except Exception as error:
            logger.error("reload failed, keeping the previous settings: %s", error)
        else:
            self._apply_reloaded_config()
        self._notifier.send("READY=1")

    def _apply_reloaded_config(self) -> None:
        # `audio` reaches the streams through their StreamConfig, so it needs no restart.
        new_settings = self._config.daemon.model_copy(update={"audio": self._settings.audio})
        if new_settings != self._settings:
            logger.warning("changes to [daemon], other than audio, take effect after a restart")
        self._registry.reconcile_streams(self._config.streams)
        self._update_call_config()
        if self._config.streams or self._settings.accept:
            logger.info("settings reloaded")
        else:
            logger.info("settings reloaded; no source is configured")

    def _update_call_config(self) -> None:
        if self._registry.ingest_server and self._config.calls:
            self._registry.ingest_server.call_config = self._config.calls


def _run_in_background[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call `function` on a daemon thread.

    An executor's threads are joined at exit, which a first compilation would delay.
    """
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future
