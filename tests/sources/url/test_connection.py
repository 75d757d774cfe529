"""Protocols, playlists and passwords, against real servers on loopback."""

import logging
import socket
import subprocess
import sys

import av
import numpy as np
import pytest

from streamseg.demo import CLIP
from streamseg.sources.url import connection
from tests.sources.recordings import start_reader
from tests.support import requirements
from tests.support.processes import TIMEOUT_SECONDS, collect_until
from tests.support.servers import PASSWORD, SAMPLE_RATE

SENTENCE_SAMPLE_COUNT = 44_000


def test_recording_is_read_completely_and_once(server, sentence_path, demo_samples):
    server.files["/a.wav"] = sentence_path.read_bytes()
    _, blocks = start_reader(server.build_url("HTTP", "a.wav"))
    samples = np.concatenate([block.samples for block in blocks])
    assert np.array_equal(samples, demo_samples[:SENTENCE_SAMPLE_COUNT])


def test_raw_audio_is_decoded_with_the_given_options(server):
    server.files["/raw"] = np.arange(4000, dtype="<i2").tobytes()
    _, blocks = start_reader(
        server.build_url("http", "raw"), encoding="s16le", sample_rate=SAMPLE_RATE
    )
    *_, last_block = blocks
    assert last_block.end_sample == 4000
    assert last_block.sample_rate == SAMPLE_RATE


def test_unused_container_options_cause_no_warning(server, sentence_path):
    server.files["/a.wav"] = sentence_path.read_bytes()
    # pytest replaces the warning filters, so the connection is made in a new process.
    code = f"""from streamseg.sources.options import SourceOptions
from streamseg.sources.url.connection import PacketHistory, receive_audio
list(receive_audio({server.build_url("http", "a.wav")!r}, SourceOptions(), PacketHistory()))"""
    output = subprocess.check_output(
        [sys.executable, "-c", code], stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT_SECONDS
    )
    assert output == ""


@requirements.require_program("ffmpeg")
def test_rtp_stream_is_received():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"rtp://127.0.0.1:{probe.getsockname()[1]}"
    command = ["ffmpeg", "-v", "quiet", "-re", "-stream_loop", "-1", "-i", CLIP, "-ar", "8000"]
    command += ["-c:a", "pcm_mulaw", "-f", "rtp", f"{url}?localaddr=127.0.0.1"]
    _, blocks = start_reader(url)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as sender:
        try:
            loud_block = collect_until(blocks, lambda block: np.any(block.samples > 0.1))[-1]
        finally:
            sender.kill()
    assert loud_block.sample_rate == 8000


@requirements.require_program("ffmpeg")
class TestPlaylistEntry:
    @pytest.fixture(scope="class")
    @classmethod
    def segment_path(cls, sentence_path, tmp_path_factory):
        path = tmp_path_factory.mktemp("hls") / "a.ts"
        subprocess.run(["ffmpeg", "-v", "error", "-i", sentence_path, path], check=True)
        return path

    def read_first_block(self, server, entry):
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:2.7,\n{entry}\n#EXT-X-ENDLIST\n"
        server.files["/a.m3u8"] = playlist.encode()
        _, blocks = start_reader(server.build_url("http", "a.m3u8"))
        return next(blocks)

    def test_remote_segment_is_opened(self, server, segment_path):
        server.files["/a.ts"] = segment_path.read_bytes()
        assert len(self.read_first_block(server, "a.ts").samples)

    def test_local_file_is_not_opened(self, server, segment_path):
        assert not len(self.read_first_block(server, f"file://{segment_path}").samples)


@requirements.require_program("ffmpeg")
def test_live_playlist_that_ends_has_no_repeat_or_gap(server, sentence_path, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "PLAYLIST_READ_TIMEOUT_SECONDS", 1.0)
    command = ["ffmpeg", "-v", "error", "-i", sentence_path, "-hls_time", "1", tmp_path / "a.m3u8"]
    subprocess.run(command, check=True)
    server.files = {f"/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    complete_playlist = server.files["/a.m3u8"]
    server.files["/a.m3u8"] = complete_playlist[: complete_playlist.rindex(b"#EXTINF")]

    _, blocks = start_reader(server.build_url("http", "a.m3u8"))
    first_block = next(blocks)
    server.files["/a.m3u8"] = complete_playlist
    received = [block for block in (first_block, *blocks) if len(block.samples)]

    assert [block.start_sample for block in received[1:]] == [
        block.end_sample for block in received[:-1]
    ]
    assert received[-1].end_sample == pytest.approx(SENTENCE_SAMPLE_COUNT, abs=2048)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_authentication_failure_is_reported_without_the_password(server, caplog, capfd, scheme):
    caplog.set_level(logging.DEBUG)
    _, blocks = start_reader(server.build_url(scheme, password=f"not-{PASSWORD}"))
    previous_level = av.logging.get_level()
    av.logging.set_level(av.logging.DEBUG)
    try:
        block = next(blocks)
    finally:
        av.logging.set_level(previous_level)
    assert "401" in block.gap_reason
    assert PASSWORD not in block.gap_reason + caplog.text + capfd.readouterr().err
