"""Admission, refusal, isolation and termination of calls, on real sockets."""

import random
import re
import stat
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import msgpack
import pytest
import zmq

from streamseg import RefusedError, Sender, Subscriber, segment
from streamseg.daemon.ingest_server import BATCHING_STREAM_THRESHOLD
from streamseg.engine.grid import SAMPLE_RATE, STEP_SAMPLES
from streamseg.pcm import convert_to_int16
from tests.support.processes import (
    TIMEOUT_SECONDS,
    collect_until,
    collect_until_end,
    collect_until_type,
    get_boundary_keys,
    get_gap_ranges,
)

HEADER = {"v": 1, "stream": "raw", "token": "t", "sample_rate": 8000, "encoding": "s16le"}
AUDIO_REQUEST = HEADER | {"type": "audio", "sample": 0, "payload": bytes(320)}
CLOSE_REQUEST = HEADER | {"type": "close", "sample": 160}
REFUSAL_LOG = "refused a client"


@contextmanager
def connect_dealer(endpoint):
    """Yield a raw connection, for messages that `Sender` would not send."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.rcvtimeo = 1000 * TIMEOUT_SECONDS
        dealer.linger = 0
        dealer.connect(endpoint)
        yield dealer


def send_request(dealer, request):
    """Send `request`, and return the reply."""
    dealer.send(msgpack.packb(request))
    return msgpack.unpackb(dealer.recv())


@pytest.fixture
def dealer(ingest_daemon):
    with connect_dealer(ingest_daemon.accept_endpoint) as dealer:
        yield dealer


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"v": 2}, "protocol 1"),
        ({"type": "video"}, "audio or close"),
        ({"stream": "a/b"}, "no '/'"),
        ({"stream": "\x1b[2J"}, "printable"),
        ({"stream": "x" * 256}, "255"),
        ({"stream": [1]}, "text"),
        ({"token": None}, "token"),
        ({"sample_rate": 1}, "sample_rate"),
        ({"encoding": {}}, "mulaw"),
        ({"sample": -1}, "sample"),
        ({"sample": 2**63}, "sample"),
        ({"payload": "text"}, "binary"),
        ({"payload": bytes(3)}, "whole samples"),
        ({"payload": bytes(40_000)}, "32768"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_request_is_refused_with_reason(dealer, fields, reason):
    assert reason in send_request(dealer, AUDIO_REQUEST | fields)["reason"]


class TestOpenCall:
    @pytest.fixture(autouse=True)
    def open_call(self, dealer):
        """Open a call with 160 samples, and check afterwards that a refusal left it closable."""
        assert send_request(dealer, AUDIO_REQUEST) == {"v": 1, "type": "progress", "sample": 160}
        yield
        assert send_request(dealer, CLOSE_REQUEST)["type"] == "closed"

    def test_decreasing_sample_is_refused(self, dealer):
        reply = send_request(dealer, AUDIO_REQUEST | {"sample": 7})
        assert re.fullmatch(r"sample .*, not 7 .*160.*", reply["reason"])

    def test_encoding_change_is_refused(self, dealer):
        reply = send_request(dealer, AUDIO_REQUEST | {"encoding": "alaw"})
        assert re.fullmatch(r".*encoding .*, not .*'alaw'", reply["reason"])

    def test_second_stream_on_one_connection_is_refused(self, dealer):
        reply = send_request(dealer, AUDIO_REQUEST | {"stream": "second"})
        assert re.fullmatch(r".*one stream.*, not 'raw' and 'second'", reply["reason"])

    def test_close_without_sample_is_refused(self, dealer):
        assert "no 'sample'" in send_request(dealer, HEADER | {"type": "close"})["reason"]

    def test_multipart_message_is_refused(self, dealer):
        dealer.send_multipart([b"two", b"frames"])
        assert msgpack.unpackb(dealer.recv())["reason"].endswith("one frame, not 2")

    @pytest.mark.parametrize(
        "build_frames",
        [
            lambda number: [msgpack.packb(AUDIO_REQUEST | {"v": number})],
            lambda number: [msgpack.packb(AUDIO_REQUEST | {"sample": number})],
            lambda number: [msgpack.packb(AUDIO_REQUEST | {"sample_rate": 8000 + number})],
            lambda number: [msgpack.packb(AUDIO_REQUEST | {"stream": f"a{number}, not b"})],
            lambda number: [b"frame"] * number,
        ],
        ids=["version", "sample", "sample_rate", "stream", "frame_count"],
    )
    def test_varying_the_refused_value_does_not_flood_the_log(
        self, ingest_daemon, dealer, build_frames
    ):
        initial_count = ingest_daemon.log.count(REFUSAL_LOG)
        reasons = set()
        for number in range(2, 22):
            dealer.send_multipart(build_frames(number))
            reasons.add(msgpack.unpackb(dealer.recv())["reason"])
        assert len(reasons) == 20
        # The requests may span two logging intervals.
        assert ingest_daemon.log.count(REFUSAL_LOG) - initial_count <= 2
        assert f"{REFUSAL_LOG}: {reasons.pop().partition(', not ')[0]}\n" in ingest_daemon.log


def test_invalid_messages_and_overflow_affect_only_their_own_call(
    ingest_daemon, ingest_subscriber, dealer, demo_samples, demo_segmentation
):
    def flood_daemon():
        generator = random.Random(2)
        for index in range(300):
            dealer.send(generator.randbytes(generator.randrange(40)))
            noise = {"sample": index * 16_000, "payload": generator.randbytes(32_000)}
            dealer.send(msgpack.packb(AUDIO_REQUEST | noise))
        dealer.send(msgpack.packb(CLOSE_REQUEST | {"sample": 300 * 16_000}))

    flood_thread = threading.Thread(target=flood_daemon)
    flood_thread.start()
    with Sender(ingest_daemon.accept_endpoint, "valid") as sender:
        sender.send(demo_samples)
    flood_thread.join()
    events = collect_until(
        ingest_subscriber, lambda event: event.type == "idle" and "raw: lost" in ingest_daemon.log
    )
    assert get_boundary_keys(events, "valid") == get_boundary_keys(demo_segmentation.boundaries)
    assert {event.stream for event in events if event.type == "gap"} == {"raw"}


@pytest.mark.parametrize(
    ("name", "reason"),
    [("a", "no other sender has, not 'a'"), ("e", "max_calls = 4")],
    ids=["duplicate", "full"],
)
def test_call_is_refused_beside_four_open_calls(ingest_daemon, ingest_subscriber, name, reason):
    endpoint = ingest_daemon.accept_endpoint
    with ExitStack() as senders:
        for open_name in "abcd":
            senders.enter_context(Sender(endpoint, open_name)).send(bytes(640))
            collect_until_type(ingest_subscriber, "start")
        with pytest.raises(RefusedError, match=reason), Sender(endpoint, name) as sender:
            sender.send(bytes(640))


def test_batched_calls_match_segment(start_daemon, socket_directory, demo_samples):
    pcm = convert_to_int16(demo_samples[: 2 * SAMPLE_RATE])
    names = [str(index) for index in range(BATCHING_STREAM_THRESHOLD + 5)]
    endpoint = f"ipc://{socket_directory}/calls.sock"
    # The large limits keep CPU load on the test machine from causing gaps.
    config_text = "[daemon]\nbuffer = 60\ncall_timeout = 60"
    daemon = start_daemon("--accept", endpoint, config_text=config_text).wait_for_log("ready")
    with daemon.subscribe() as subscriber, ExitStack() as stack:
        collect_until_type(subscriber, "idle")
        senders = [stack.enter_context(Sender(endpoint, name)) for name in names]
        for packet in pcm.reshape(-1, STEP_SAMPLES):
            for sender in senders:
                sender.send(packet.tobytes())
        for sender in senders:
            sender.close()
        events = collect_until(
            subscriber, lambda event: event.type == "end" and event.stream == names[-1]
        )
    expected = get_boundary_keys(segment(pcm, SAMPLE_RATE).boundaries)
    assert expected
    for name in names:
        assert get_boundary_keys(events, name) == expected


@pytest.fixture(scope="class")
def restart_outcome(
    ingest_daemon, start_class_daemon, class_socket_directory, sentence_path, demo_samples
):
    """Observations of a daemon that is restarted during a call, while a second daemon runs.

    The daemon first has a source too. After the restart, the sender sends once and then times out.
    """
    observed = SimpleNamespace()
    socket_path = class_socket_directory / "calls.sock"
    endpoint = f"ipc://{socket_path}"

    def start_ingest_daemon(*arguments):
        config_text = "daemon.call_timeout = 1.5"
        daemon = start_class_daemon("--accept", endpoint, *arguments, config_text=config_text)
        return daemon.wait_for_log("ready")

    daemon = start_ingest_daemon("--source", sentence_path, "--speed=0")
    observed.socket_mode = stat.S_IMODE(socket_path.stat().st_mode)
    with connect_dealer(endpoint) as dealer:
        observed.source_name_reply = send_request(dealer, AUDIO_REQUEST | {"stream": "sentence"})
    publish_endpoints = [ingest_daemon.endpoint, daemon.endpoint]
    with (
        Subscriber(publish_endpoints, status=True, timeout=TIMEOUT_SECONDS) as subscriber,
        Sender(ingest_daemon.accept_endpoint, "other") as other_sender,
        Sender(endpoint, "restarted") as sender,
    ):
        # The end of the source must end neither the daemon nor the subscriber.
        collect_until(subscriber, lambda event: getattr(event, "state", "") == "ended")
        collect_until_type(subscriber, "idle")
        other_sender.send(demo_samples[:8000])
        sender.send(demo_samples[:8000])
        collect_until(subscriber, lambda _: {"other", "restarted"} <= subscriber.statuses.keys())
        observed.statuses = dict(subscriber.statuses)
        daemon.process.terminate()
        observed.events_before = collect_until_end(subscriber, "restarted")
        observed.exit_code = daemon.wait()
        daemon_ids = {status.daemon for status in observed.statuses.values()}
        start_ingest_daemon()
        collect_until(
            subscriber, lambda event: event.type == "idle" and event.run not in daemon_ids
        )
        sender.send(demo_samples[8000:16_000])
        observed.events_after = collect_until_end(subscriber, "restarted")
    return observed


class TestRestartDuringCall:
    def test_accept_socket_is_private(self, restart_outcome):
        assert restart_outcome.socket_mode == 0o600

    def test_source_name_is_refused_for_call(self, restart_outcome):
        assert restart_outcome.source_name_reply["type"] == "refused"
        assert restart_outcome.source_name_reply["reason"].endswith("sources has, not 'sentence'")

    def test_daemons_have_distinct_ids(self, restart_outcome):
        assert (
            restart_outcome.statuses["other"].daemon != restart_outcome.statuses["restarted"].daemon
        )

    def test_sigterm_stops_open_call(self, restart_outcome):
        assert restart_outcome.events_before[-1].state == "stopped"
        assert restart_outcome.exit_code == 0

    def test_resumed_call_begins_with_gap(self, restart_outcome):
        assert get_gap_ranges(restart_outcome.events_after) == [(0, 8000)]

    def test_call_ends_after_call_timeout(self, restart_outcome):
        end = restart_outcome.events_after[-1]
        assert end.sample == 16_000
        assert end.detail == "the sender fell silent"
