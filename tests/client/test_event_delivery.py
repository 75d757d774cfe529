"""Delivery of real daemons' events to slow, late and reconnecting subscribers."""

import os
import subprocess
import threading
from types import SimpleNamespace

import pytest

from streamseg import DaemonLostError, Sender, Subscriber, segment
from streamseg.demo import CLIP
from streamseg.events import Lost
from tests.support.processes import (
    STREAMSEG_COMMAND,
    UNPACED_OPTIONS,
    collect_until,
    collect_until_end,
    collect_until_type,
    get_boundary_keys,
)

RECEIVE_QUEUE_SETTING = "streamseg.client.subscriber.RECEIVE_QUEUE_MESSAGES"


@pytest.fixture(scope="module")
def repeated_demo_keys(repeated_demo_path):
    return get_boundary_keys(segment(repeated_demo_path).boundaries)


class TestSlowSubscriber:
    def test_unpaced_file_waits_for_only_subscriber(
        self, start_daemon, repeated_demo_path, repeated_demo_keys, monkeypatch
    ):
        monkeypatch.setattr(RECEIVE_QUEUE_SETTING, 10)
        options = ["--source", repeated_demo_path, *UNPACED_OPTIONS]
        daemon = start_daemon(*options, config_text="daemon.queue = 10")
        with daemon.subscribe() as subscriber:
            events = collect_until_type(subscriber, "start")
            with pytest.raises(subprocess.TimeoutExpired):
                daemon.process.wait(2)
            events.extend(subscriber)
        assert get_boundary_keys(events) == repeated_demo_keys
        assert daemon.wait() == 0

    def test_late_subscriber_counts_missed_events_after_another_is_killed(
        self, start_daemon, repeated_demo_path
    ):
        daemon = start_daemon("--source", repeated_demo_path, "--speed=5").wait_for_log("ready")
        command = [*STREAMSEG_COMMAND, "listen", "--connect", daemon.endpoint, "--tier=word"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as first_listener:
            assert all(first_listener.stdout.readline() for _ in range(5))
            first_listener.kill()
        with daemon.subscribe(tiers=["word"]) as late_subscriber:
            events = collect_until_type(late_subscriber, "boundary")
        lost_count = sum(event.count for event in events if isinstance(event, Lost))
        assert lost_count == events[-1].seq
        assert lost_count >= 4


@pytest.fixture(scope="class", params=[0, 100], ids=["unpaced", "paced"])
def stalled_run(request, start_class_daemon, repeated_demo_path, tmp_path_factory):
    """The events of a subscriber that keeps reading, and of one that reads only afterwards."""
    # A source that never ends keeps the daemon running.
    fifo_path = tmp_path_factory.mktemp("pipes") / "fifo"
    os.mkfifo(fifo_path)
    sources = [f"--source=talk={repeated_demo_path}", f"--source={fifo_path}"]
    options = [f"--speed={request.param}", "--wait-for-subscriber"]
    daemon = start_class_daemon(*sources, *options, config_text="daemon.queue = 300")
    with daemon.subscribe(streams=["talk"]) as healthy, pytest.MonkeyPatch.context() as patch:
        patch.setattr(RECEIVE_QUEUE_SETTING, 10)
        with daemon.subscribe(streams=["talk"], tiers=["phone"]) as stalled:
            observed = SimpleNamespace(healthy_events=list(healthy), stalled_events=list(stalled))
    daemon.kill()
    return observed


class TestStalledSubscriber:
    def test_other_subscriber_receives_every_boundary(self, stalled_run, repeated_demo_keys):
        assert get_boundary_keys(stalled_run.healthy_events) == repeated_demo_keys

    def test_each_boundary_is_received_or_counted_as_lost(self, stalled_run, repeated_demo_keys):
        events = stalled_run.stalled_events
        lost_count = sum(
            event.count for event in events if isinstance(event, Lost) and "phone" in event.topic
        )
        phone_count = sum(tier == "phone" for tier, _, _ in repeated_demo_keys)
        assert lost_count > 0
        assert lost_count + len(get_boundary_keys(events)) == phone_count


class TestDaemonFailure:
    def test_iteration_resumes_after_killed_daemon_restarts(
        self, start_daemon, repeated_demo_path, demo_segmentation
    ):
        daemon = start_daemon("--source", repeated_demo_path).wait_for_log("ready")
        with daemon.subscribe(timeout=1.5) as subscriber:
            first_run = collect_until_type(subscriber, "boundary")[-1].run
            daemon.kill()
            with pytest.raises(DaemonLostError):
                list(subscriber)
            start_daemon("--source", CLIP, *UNPACED_OPTIONS).wait_for_log("ready")
            events = list(subscriber)
        assert get_boundary_keys(events) == get_boundary_keys(demo_segmentation.boundaries)
        assert events[-1].run != first_run

    def test_one_killed_daemon_among_several_is_reported_once(
        self, start_daemon, socket_directory, repeated_demo_path
    ):
        daemons = [
            start_daemon(
                f"--source={name}={repeated_demo_path}", endpoint=f"ipc://{socket_directory}/{name}"
            )
            for name in "ab"
        ]
        endpoints = [daemon.wait_for_log("ready").endpoint for daemon in daemons]
        with Subscriber(endpoints, timeout=1.5) as subscriber:
            collect_until(subscriber, lambda _: len(subscriber.statuses) == 2)
            daemons[1].kill()
            with pytest.raises(DaemonLostError, match="'b'"):
                list(subscriber)
            assert next(subscriber).stream == "a"


def test_events_of_several_daemons_are_merged(start_daemon, socket_directory, demo_segmentation):
    endpoints = {name: f"ipc://{socket_directory}/{name}" for name in "ab"}
    for name, endpoint in endpoints.items():
        start_daemon(f"--source={name}={CLIP}", *UNPACED_OPTIONS, endpoint=endpoint)
    with Subscriber(list(endpoints.values()), timeout=60) as subscriber:
        events = list(subscriber)
    for name in endpoints:
        assert get_boundary_keys(events, name) == get_boundary_keys(demo_segmentation.boundaries)


class TestCalls:
    def test_status_of_an_ended_call_is_removed(self, ingest_daemon, ingest_subscriber):
        with Sender(ingest_daemon.accept_endpoint, "call") as sender:
            sender.send(bytes(640))
        collect_until_end(ingest_subscriber, "call")
        collect_until_type(ingest_subscriber, "idle")
        assert ingest_subscriber.statuses == {}

    def test_named_call_is_awaited_past_timeout_and_ends_iteration(
        self, ingest_daemon, ingest_subscriber
    ):
        def send_named_call():
            with Sender(ingest_daemon.accept_endpoint, "named") as sender:
                sender.send(bytes(640))

        # With another call open, the daemon sends `alive` in place of `idle`.
        with Sender(ingest_daemon.accept_endpoint, "other") as other_sender:
            other_sender.send(b"")
            collect_until_type(ingest_subscriber, "start")
            with ingest_daemon.subscribe(streams=["named"], timeout=1.5) as subscriber:
                threading.Timer(2, send_named_call).start()
                events = [event for event in subscriber if event.stream]
        assert events[0].type == "start"
        assert events[-1].type == "end"
