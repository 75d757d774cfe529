"""Pipes from real programs, and stopping a read that is blocked on a pipe."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamseg.demo import CLIP
from tests.sources.recordings import start_reader, write_raw
from tests.support import requirements
from tests.support.microphones import create_file_microphone
from tests.support.processes import TIMEOUT_SECONDS, parse_json_lines, run_streamseg


@requirements.require_program("ffmpeg")
@requirements.require_program("sox")
@requirements.require_program("arecord")
@pytest.mark.parametrize(
    "command",
    [
        "sox CLIP -t wav -",
        "sox CLIP -t raw -",
        "ffmpeg -v error -i CLIP -f wav -",
        "ffmpeg -v error -i CLIP -f flac -",
        "arecord -q -D filemic -f S16_LE -r 16000 -d 8",
    ],
)
def test_standard_input_gives_the_boundaries_of_the_file(
    tmp_path, demo_samples, demo_segmentation, command
):
    arguments = [str(CLIP) if argument == "CLIP" else argument for argument in command.split()]
    raw_path = write_raw(tmp_path / "a.raw", demo_samples, "s16le")
    environment = create_file_microphone(tmp_path, raw_path)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment) as writer:
        result = run_streamseg("segment", "-", stdin=writer.stdout)
    assert result.returncode == 0, result.stderr
    actual = [row["sample"] for row in parse_json_lines(result.stdout) if row["time"] < 7]
    expected = [boundary.sample for boundary in demo_segmentation.boundaries if boundary.time < 7]
    assert actual == expected


@pytest.mark.parametrize("byte_count", [0, 20, 1000], ids=["empty", "partial header", "audio"])
def test_stopped_reader_consumes_nothing_more_from_its_fifo(tmp_path, sentence_path, byte_count):
    path = tmp_path / "fifo"
    os.mkfifo(path)
    reader, blocks = start_reader(path)
    with ThreadPoolExecutor() as pool, path.open("r+b", buffering=0) as fifo:
        fifo.write(sentence_path.read_bytes()[:byte_count])
        future = pool.submit(list, blocks)
        with pytest.raises(TimeoutError):
            future.result(0.3)
        reader.stop()
        future.result(TIMEOUT_SECONDS)
        fifo.write(b"next")
        assert fifo.read(4) == b"next"
