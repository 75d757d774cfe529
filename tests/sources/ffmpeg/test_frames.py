"""Corrupt packets, and trailing data that is not corruption."""

import re

import av
import numpy as np
import pytest

from tests.sources.recordings import (
    measure_delay,
    read_recording,
    read_through_pipe,
    transcode_demo,
    zero_bytes,
)
from tests.support import requirements

pytestmark = requirements.require_program("ffmpeg")

ADTS_HEADER_BYTES = 7


class TestZeroedRegion:
    @pytest.fixture(
        scope="class", params=["opus", "ogg", "webm", "mkv", "m4a", "mp3", "flac", "ts"]
    )
    @classmethod
    def recordings(cls, request, tmp_path_factory):
        """A recording before and after 1500 of its bytes are zeroed."""
        path = transcode_demo(tmp_path_factory.mktemp("zeroed") / f"a.{request.param}")
        intact = read_recording(path)
        zero_bytes(path, path.stat().st_size // 3, 1500)
        return intact, read_recording(path)

    def test_error_gives_the_position(self, recordings):
        _, corrupt = recordings
        assert 1 < float(re.search(r"is damaged at (\S+) s", corrupt.error)[1]) < 3.5

    def test_later_audio_keeps_its_time(self, recordings, demo_samples):
        intact, corrupt = recordings
        expected = measure_delay(intact.samples, demo_samples)
        assert measure_delay(corrupt.samples, demo_samples) == pytest.approx(expected, abs=0.002)


class TestRandomAacPacket:
    @pytest.fixture(scope="class", params=["m4a", "aac"])
    @classmethod
    def recordings(cls, request, tmp_path_factory):
        """A recording, and 20 copies in which one packet holds random bytes."""
        path = transcode_demo(tmp_path_factory.mktemp("aac") / f"a.{request.param}")
        content = path.read_bytes()
        intact = read_recording(path)
        with av.open(path) as container:
            packet = list(container.demux())[40]
        start = packet.pos + (ADTS_HEADER_BYTES if request.param == "aac" else 0)
        end = packet.pos + packet.size
        rng = np.random.default_rng(0)
        corrupt_copies = []
        for _ in range(20):
            path.write_bytes(content[:start] + rng.bytes(end - start) + content[end:])
            corrupt_copies.append(read_recording(path))
        return intact, corrupt_copies

    def test_error_usually_gives_the_position(self, recordings):
        # Random bytes are sometimes a valid packet.
        _, corrupt_copies = recordings
        assert sum("is damaged at 2." in error for _, error in corrupt_copies) > 10

    def test_later_audio_keeps_its_time(self, recordings, demo_samples):
        intact, corrupt_copies = recordings
        expected = measure_delay(intact.samples, demo_samples)
        for samples, _ in corrupt_copies:
            delay = measure_delay(samples.clip(-1, 1), demo_samples)
            assert delay == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("suffix", ["wv", "tta"])
def test_checksum_mismatch_is_reported(tmp_path, suffix):
    path = transcode_demo(tmp_path / f"a.{suffix}")
    zero_bytes(path, path.stat().st_size // 3, 100)
    assert "is damaged" in read_recording(path).error


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "aac"])
@pytest.mark.parametrize("trailer", [b"TAG" + bytes(125), bytes(3000)], ids=["tag", "padding"])
def test_data_after_the_last_frame_is_not_corruption(tmp_path, suffix, trailer):
    path = transcode_demo(tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes() + trailer)
    assert not read_recording(path).error


@pytest.mark.parametrize(("copy_count", "has_error"), [(1, False), (0.5, True), (2, True)])
def test_wavpack_pipe_reports_an_error_only_if_truncated_or_concatenated(
    tmp_path, copy_count, has_error
):
    path = transcode_demo(tmp_path / "a.wv")
    content = path.read_bytes()
    path.write_bytes((2 * content)[: int(copy_count * len(content))])
    assert bool(read_through_pipe(path).error) == has_error
