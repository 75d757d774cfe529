"""CPU, memory and delay of the daemon on a virtual microphone. Requires PulseAudio.

The CPU baseline is `benchmarks.support.silero_loop`, which reads the same microphone concurrently.
"""

import argparse
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.support.daemons import get_cpu_time, get_resource_usage, start_daemon
from benchmarks.support.datasets import build_timit_stream, resample_clip, split_into_blocks
from benchmarks.support.tables import Row, format_percentiles_ms, print_table
from streamseg import Segmenter
from streamseg.events import DEFAULT_TIERS, Audio, BoundaryEvent, Event, Gap, Lost, Status, Tier
from streamseg.pcm import convert_to_int16
from tests.support.microphones import SoundServer
from tests.support.paths import create_socket_directory
from tests.support.processes import Daemon, collect_until

type Int16Array = NDArray[np.int16]

MICROPHONE_RATE = 48_000
SAMPLE_BYTES = 2
#: The delay measurement writes to the microphone in blocks of 5 ms.
WRITE_BLOCK_SAMPLES = MICROPHONE_RATE // 200
#: The audio that is excluded at the start of each measurement.
WARM_UP_SECONDS = 2
#: The audio beyond the measured duration, which covers start-up and warm-up.
AUDIO_MARGIN_SECONDS = 10
#: The self-noise of a microphone in a quiet room, -70 dBFS, in 16-bit steps.
NOISE_FLOOR_RMS = 10


@dataclass
class DelayTrace:
    """The record of one delay measurement. Times are from `time.monotonic()`.

    Attributes:
        write_times: when each block of `WRITE_BLOCK_SAMPLES` was written to the microphone.
        captured_pcm: the audio that the daemon published.
        arrivals: each boundary after the warm-up, with the time at which it was received.
    """

    write_times: list[float] = field(default_factory=list)
    captured_pcm: bytearray = field(default_factory=bytearray)
    arrivals: list[tuple[BoundaryEvent, float]] = field(default_factory=list)


@contextmanager
def start_sound_server(directory: Path) -> Iterator[SoundServer]:
    """Run a private PulseAudio server in `directory`. Kill it on exit."""
    server = SoundServer(directory, MICROPHONE_RATE)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def start_microphone_daemon(
    server: SoundServer, directory: Path, *options: str
) -> AbstractContextManager[Daemon]:
    """Run a daemon on the default source of `server`. It waits for a subscriber."""
    arguments = [f"--rate={MICROPHONE_RATE}", "--wait-for-subscriber", *options]
    return start_daemon(directory, *arguments, env=server.environment)


@contextmanager
def start_silero_loop(server: SoundServer) -> Iterator[int]:
    """Yield the process ID of a running baseline process. Kill it on exit."""
    command = [sys.executable, "-m", "benchmarks.support.silero_loop"]
    with subprocess.Popen(command, env=server.environment, stdout=subprocess.PIPE) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                raise subprocess.CalledProcessError(process.wait(), command)
            yield process.pid
        finally:
            process.kill()


def is_status_after(event: Event, seconds: float) -> bool:
    """Return whether `event` reports that more than `seconds` of audio have been processed."""
    return isinstance(event, Status) and event.sample > seconds * MICROPHONE_RATE


def measure_usage(pcm: Int16Array, seconds: int, config_toml: str = "") -> Row:
    """Play `pcm` into the microphone, and measure for `seconds` after the warm-up.

    Returns:
        The daemon's and the baseline's percentage of one core, the daemon's resident megabytes,
        and the number of `gap` and `lost` events.
    """
    with ExitStack() as stack:
        directory = stack.enter_context(create_socket_directory())
        audio_path = directory / "input.wav"
        config_path = directory / "config.toml"
        soundfile.write(audio_path, pcm, MICROPHONE_RATE)
        config_path.write_text(config_toml)
        server = stack.enter_context(start_sound_server(directory))
        daemon = stack.enter_context(
            start_microphone_daemon(server, directory, f"--config={config_path}")
        )
        baseline_pid = stack.enter_context(start_silero_loop(server))
        daemon.wait_for_log("ready")
        stack.callback(server.play(audio_path).kill)
        events = stack.enter_context(daemon.subscribe())
        collect_until(events, lambda event: is_status_after(event, WARM_UP_SECONDS))

        start_time = time.monotonic()
        initial_usage = get_resource_usage(daemon)
        initial_baseline_cpu = get_cpu_time(baseline_pid)
        loss_count = 0
        for event in events:
            loss_count += isinstance(event, Gap | Lost)
            if is_status_after(event, WARM_UP_SECONDS + seconds):
                break
        elapsed = time.monotonic() - start_time
        final_usage = get_resource_usage(daemon)
        baseline_cpu = get_cpu_time(baseline_pid) - initial_baseline_cpu
    daemon_cpu = final_usage.cpu_seconds - initial_usage.cpu_seconds
    return [
        f"{100 * daemon_cpu / elapsed:.2f}",
        f"{100 * baseline_cpu / elapsed:.2f}",
        round(final_usage.resident_megabytes),
        loss_count,
    ]


def write_in_real_time(pipe_path: Path, pcm: Int16Array, write_times: list[float]) -> None:
    """Write each block when a microphone would deliver it, and append to `write_times`."""
    with pipe_path.open("wb", buffering=0) as pipe:
        start_time = time.monotonic()
        for block_count, block in enumerate(split_into_blocks(pcm, WRITE_BLOCK_SAMPLES), start=1):
            due_time = start_time + block_count * WRITE_BLOCK_SAMPLES / MICROPHONE_RATE
            time.sleep(max(0, due_time - time.monotonic()))
            write_times.append(time.monotonic())
            pipe.write(block.tobytes())


def record_delay_trace(pcm: Int16Array) -> DelayTrace:
    """Write `pcm` to a pipe microphone in real time, and record what a subscriber receives.

    Raises:
        RuntimeError: if audio or events are lost, which invalidates the delays.
    """
    trace = DelayTrace()
    with (
        create_socket_directory() as directory,
        start_sound_server(directory) as server,
        start_microphone_daemon(server, directory, "--audio") as daemon,
    ):
        pipe_path = directory / "pipe"
        options = (
            f"source_name=pipe file={pipe_path} rate={MICROPHONE_RATE} channels=1 format=s16le"
        )
        server.run_pactl("load-module", "module-pipe-source", options)
        server.run_pactl("set-default-source", "pipe")
        daemon.wait_for_log("ready")
        writer = threading.Thread(
            target=write_in_real_time, args=(pipe_path, pcm, trace.write_times)
        )
        with daemon.subscribe(audio=True) as events:
            writer.start()
            for event in events:
                if not writer.is_alive():
                    break
                match event:
                    case Gap() | Lost():
                        raise RuntimeError(f"expected a lossless stream, received {event}")
                    case Audio():
                        trace.captured_pcm += event.pcm
                    case BoundaryEvent() if event.time > WARM_UP_SECONDS:
                        trace.arrivals.append((event, time.monotonic()))
    return trace


def find_capture_offset(pcm: Int16Array, captured_pcm: bytes) -> int:
    """Return the index in `pcm` of the first captured sample, by matching the last second."""
    last_second = captured_pcm[-MICROPHONE_RATE * SAMPLE_BYTES :]
    end_byte = pcm.tobytes().index(last_second) + len(last_second)
    return (end_byte - len(captured_pcm)) // SAMPLE_BYTES


def find_emit_positions(pcm: Int16Array) -> dict[tuple[Tier, int], int]:
    """Map each boundary's tier and sample to the samples that the engine needs for it, to 1 ms."""
    segmenter = Segmenter(MICROPHONE_RATE)
    emit_positions = {}
    for block in split_into_blocks(pcm, MICROPHONE_RATE // 1000):
        for boundary in segmenter.feed(block):
            emit_positions[boundary.tier, boundary.sample] = segmenter.position
    return emit_positions


def generate_delay_rows(pcm: Int16Array) -> Iterator[Row]:
    """Yield each tier's delay from microphone to subscriber, in total and beyond the lookahead."""
    trace = record_delay_trace(pcm)
    captured_pcm = bytes(trace.captured_pcm)
    capture_offset = find_capture_offset(pcm, captured_pcm)
    emit_positions = find_emit_positions(np.frombuffer(captured_pcm, "<i2"))

    def get_input_time(sample: int) -> float:
        """Return the time at which the stream's `sample` entered the microphone."""
        block_index, index_in_block = divmod(capture_offset + sample, WRITE_BLOCK_SAMPLES)
        seconds_to_block_end = (WRITE_BLOCK_SAMPLES - index_in_block) / MICROPHONE_RATE
        return trace.write_times[block_index] - seconds_to_block_end

    for tier in DEFAULT_TIERS:
        total_delays = []
        added_delays = []
        for event, arrival_time in trace.arrivals:
            if event.tier == tier and (tier, event.sample) in emit_positions:
                emit_position = emit_positions[tier, event.sample]
                total_delays.append(arrival_time - get_input_time(event.sample))
                added_delays.append(arrival_time - get_input_time(emit_position))
        if total_delays:
            total_cell = format_percentiles_ms(total_delays, [50, 99])
            added_cell = format_percentiles_ms(added_delays, [50, 99])
            yield [tier, len(total_delays), total_cell, added_cell]


def main() -> None:
    """Print the table of CPU and memory, then the table of delays."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=15, help="of each measurement")
    seconds = parser.parse_args().seconds
    samples = resample_clip(build_timit_stream(), MICROPHONE_RATE)
    speech = convert_to_int16(samples[: (seconds + AUDIO_MARGIN_SECONDS) * MICROPHONE_RATE])
    noise = np.random.default_rng(0).normal(0, NOISE_FLOOR_RMS, len(speech)).astype(np.int16)

    rows = [
        ["Speech", *measure_usage(speech, seconds)],
        ["Silence", *measure_usage(noise, seconds)],
        ["Speech, `period = 0.1`", *measure_usage(speech, seconds, "daemon.period = 0.1")],
    ]
    header = ["Input", "Daemon, % of a core", "Silero VAD loop", "Daemon, MB", "Losses"]
    print_table("On a microphone", header, rows)

    delay_rows = generate_delay_rows(speech[: (WARM_UP_SECONDS + seconds) * MICROPHONE_RATE])
    header = ["Tier", "Boundaries", "Total, median / 99%, ms", "Beyond the engine's lookahead"]
    print_table("Delay from the microphone to a subscriber", header, delay_rows)


if __name__ == "__main__":
    main()
