"""`streamseg send` against a real daemon."""

import subprocess
import time

from streamseg.demo import CLIP
from streamseg.pcm import encode_samples
from tests.support.processes import (
    STREAMSEG_COMMAND,
    collect_until_end,
    collect_until_type,
    get_boundary_keys,
    run_streamseg,
)


def test_sent_file_matches_segment(ingest_daemon, ingest_subscriber, demo_segmentation):
    result = run_streamseg("send", CLIP, "--connect", ingest_daemon.accept_endpoint, "--speed=0")
    assert result.stderr == ""
    assert result.returncode == 0
    events = collect_until_end(ingest_subscriber, "demo")
    assert get_boundary_keys(events) == get_boundary_keys(demo_segmentation.boundaries)


def test_call_stays_open_while_pipe_pauses_past_call_timeout(
    start_daemon, socket_directory, demo_samples
):
    endpoint = f"ipc://{socket_directory}/calls.sock"
    daemon = start_daemon("--accept", endpoint, config_text="daemon.call_timeout = 1.5")
    one_second_pcm = encode_samples(demo_samples[:16_000], "s16le")
    command = [*STREAMSEG_COMMAND, "send", "pipe=-", "--connect", endpoint]
    with daemon.wait_for_log("ready").subscribe() as subscriber:
        collect_until_type(subscriber, "idle")
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
            process.stdin.write(one_second_pcm)
            collect_until_type(subscriber, "start")
            time.sleep(2)
            process.stdin.write(one_second_pcm)
        end = collect_until_end(subscriber, "pipe")[-1]
    assert process.returncode == 0
    assert end.sample == 32_000
    assert end.lost_samples == 0
