"""The block processor in this process, publishing to a real subscriber."""

import shutil
from dataclasses import replace

import pytest

from streamseg import Subscriber
from streamseg.config import DaemonSettings, load_config
from streamseg.daemon.block_processor import OVERFLOW_REASON, BlockProcessor
from streamseg.daemon.event_socket import EventSocket
from streamseg.daemon.stream_publisher import StreamPublisher, StreamStatus
from streamseg.daemon.warmup import warm_up
from streamseg.model.loading import BUNDLED_DIRECTORY
from streamseg.sources.block import AudioBlock
from tests.support.paths import create_socket_directory
from tests.support.processes import TIMEOUT_SECONDS, get_boundary_keys, get_gap_ranges, wait_until

SAMPLE_RATE = 16_000


def run_processor(blocks, config=None):
    """Process `blocks` as a whole stream, and return the events that a subscriber receives."""
    with create_socket_directory() as directory:
        endpoint = f"ipc://{directory}/events.sock"
        event_socket = EventSocket(DaemonSettings(publish=[endpoint]))
        status = StreamStatus(preset="default", audio=False, watermarks={})
        publisher = StreamPublisher("stream", status, event_socket, lambda: ("daemon", 1))
        processor = BlockProcessor(config or load_config().streams["mic"], publisher)
        try:
            with Subscriber(endpoint, status=True, timeout=TIMEOUT_SECONDS) as subscriber:
                # This is the last topic that a subscriber subscribes to.
                wait_until(lambda: b"status//" in event_socket.receive_subscriptions())
                processor.process_blocks(blocks)
                processor.end_stream("ended", "")
                return list(subscriber)
        finally:
            event_socket.close().join()


@pytest.fixture(scope="class")
def events_across_gap(demo_samples):
    """The events of the demo clip, one second of missing audio, and the clip again."""
    start_samples = (0, len(demo_samples) + SAMPLE_RATE)
    return run_processor(
        [AudioBlock(start, demo_samples, SAMPLE_RATE, 0.0) for start in start_samples]
    )


class TestMissingSamples:
    def test_later_boundaries_keep_source_time(
        self, events_across_gap, demo_samples, demo_segmentation
    ):
        offset = len(demo_samples) + SAMPLE_RATE
        first_keys = get_boundary_keys(demo_segmentation.boundaries)
        second_keys = [(tier, edge, sample + offset) for tier, edge, sample in first_keys]
        assert get_boundary_keys(events_across_gap) == first_keys + second_keys

    def test_gap_covers_missing_range(self, events_across_gap, demo_samples):
        expected = (len(demo_samples), len(demo_samples) + SAMPLE_RATE)
        assert get_gap_ranges(events_across_gap) == [expected]

    def test_gap_reason_defaults_to_overflow(self, events_across_gap):
        reasons = [event.reason for event in events_across_gap if event.type == "gap"]
        assert reasons == [OVERFLOW_REASON]

    def test_end_counts_lost_samples(self, events_across_gap):
        assert events_across_gap[-1].lost_samples == SAMPLE_RATE


def test_sample_rate_change_begins_new_run(demo_samples):
    blocks = [AudioBlock(0, demo_samples[:800], rate, 0.0) for rate in (SAMPLE_RATE, 8000)]
    starts = [event for event in run_processor(blocks) if event.type == "start"]
    assert [start.sample_rate for start in starts] == [SAMPLE_RATE, 8000]
    assert starts[0].run != starts[1].run


def test_validated_model_is_used_after_its_directory_changes(
    tmp_path, demo_samples, demo_segmentation
):
    model_directory = shutil.copytree(BUNDLED_DIRECTORY / "default", tmp_path / "model")
    config = load_config(model=model_directory).streams["mic"]
    config = replace(config, model=warm_up(config.settings))
    (model_directory / "manifest.json").write_text("{")
    events = run_processor([AudioBlock(0, demo_samples, SAMPLE_RATE, 0.0)], config)
    assert get_boundary_keys(events) == get_boundary_keys(demo_segmentation.boundaries)
