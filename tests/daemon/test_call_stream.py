"""The events of one call, from a real sender to a real daemon."""

import io
import random
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from streamseg import Sender, segment
from streamseg.pcm import encode_samples
from streamseg.sample_formats import SAMPLE_BYTES
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import (
    TIMEOUT_SECONDS,
    collect_until_end,
    collect_until_type,
    get_boundary_keys,
    get_gap_ranges,
)

SOUNDFILE_SUBTYPES = {"s16le": "PCM_16", "f32le": "FLOAT", "mulaw": "ULAW", "alaw": "ALAW"}


def decode_with_soundfile(payload, encoding):
    """Decode 8 kHz audio independently of the daemon's decoder."""
    samples, _ = soundfile.read(
        io.BytesIO(payload),
        dtype="float32",
        samplerate=8000,
        channels=1,
        format="RAW",
        subtype=SOUNDFILE_SUBTYPES[encoding],
    )
    return samples


def segment_payload(payload, encoding):
    """Return the boundary keys that `segment` finds in encoded 8 kHz audio."""
    keys = get_boundary_keys(segment(decode_with_soundfile(payload, encoding), 8000).boundaries)
    assert keys
    return keys


@pytest.mark.parametrize("encoding", SAMPLE_BYTES)
def test_boundaries_match_segment_for_any_packet_sizes(
    ingest_daemon, ingest_subscriber, demo_samples, encoding
):
    payload = encode_samples(demo_samples[::2], encoding)
    assert decode_with_soundfile(payload, encoding) == pytest.approx(demo_samples[::2], abs=0.02)
    generator = random.Random(1)
    with Sender(ingest_daemon.accept_endpoint, "call", 8000, encoding) as sender:
        offset = 0
        while offset < len(payload):
            size = generator.choice([1, 161, 999, 9001])
            sender.send(payload[offset : offset + size])
            offset += size
    events = collect_until_end(ingest_subscriber, "call")
    assert get_boundary_keys(events) == segment_payload(payload, encoding)
    assert events[-1].sample == sender.position


def test_closed_call_runs_from_start_to_end(ingest_daemon, ingest_subscriber):
    with Sender(ingest_daemon.accept_endpoint, "brief") as sender:
        sender.send(bytes(640))
    events = collect_until_end(ingest_subscriber, "brief")
    assert events[0].type == "start"
    assert events[-1].state == "ended"


def test_long_recording_sent_at_once_loses_no_samples(
    ingest_daemon, ingest_subscriber, demo_samples
):
    with Sender(ingest_daemon.accept_endpoint, "long", encoding="f32le") as sender:
        sender.send(np.tile(demo_samples, 8))
    end = collect_until_end(ingest_subscriber, "long")[-1]
    assert end.sample == 8 * len(demo_samples)
    assert end.lost_samples == 0


@pytest.fixture(scope="class")
def events_with_skips(ingest_daemon, demo_samples):
    """The events of a call that skips [1000, 16000), sends the demo clip, and skips 7 samples."""
    with ingest_daemon.subscribe() as subscriber:
        collect_until_type(subscriber, "idle")
        with Sender(ingest_daemon.accept_endpoint, "lossy") as sender:
            sender.send(demo_samples[:1000])
            sender.skip(15_000)
            sender.send(demo_samples)
            sender.skip(7)
        return collect_until_end(subscriber, "lossy")


class TestSkippedSamples:
    def test_each_skip_is_a_gap(self, events_with_skips, demo_samples):
        clip_end = 16_000 + len(demo_samples)
        assert get_gap_ranges(events_with_skips) == [(1000, 16_000), (clip_end, clip_end + 7)]

    def test_later_boundaries_keep_sender_time(self, events_with_skips, demo_segmentation):
        clip_keys = [
            (tier, edge, sample - 16_000)
            for tier, edge, sample in get_boundary_keys(events_with_skips)
            if sample >= 16_000
        ]
        assert clip_keys == get_boundary_keys(demo_segmentation.boundaries)


def test_plain_sender_example_matches_segment(ingest_daemon, ingest_subscriber, demo_samples):
    payload = encode_samples(demo_samples[:24_000:2], "mulaw")
    example_path = REPOSITORY_ROOT / "examples/plain_sender.py"
    command = [sys.executable, example_path, ingest_daemon.accept_endpoint, "plain"]
    subprocess.run(command, input=payload, check=True, timeout=TIMEOUT_SECONDS)
    events = collect_until_end(ingest_subscriber, "plain")
    assert get_boundary_keys(events) == segment_payload(payload, "mulaw")
