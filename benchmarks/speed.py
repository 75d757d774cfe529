"""CPU time of the engine beside Silero VAD in the same run, and the start-up time of commands.

`python -m benchmarks.speed engine` prints only the engine's rows. With NUMBA_CPU_NAME=haswell and
NUMBA_CPU_FEATURES="", the compiled kernels are restricted to AVX2.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

# OpenBLAS reads this variable when NumPy is imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import soundfile

from benchmarks.support.datasets import build_timit_stream, split_into_blocks
from benchmarks.support.detection import CHUNK_SAMPLES
from benchmarks.support.silero import SileroModel
from benchmarks.support.sphinx import SphinxSegmenter
from benchmarks.support.tables import Row, print_table
from benchmarks.support.timing import (
    Trial,
    measure_minimum_times,
    measure_time,
    measure_wall_time,
    run_command,
)
from streamseg import Segmenter, segment
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.kernel_cache import PACKAGE_DIRECTORY
from tests.support.paths import create_socket_directory
from tests.support.processes import STREAMSEG_COMMAND

AUDIO_SECONDS = 120
SPHINX_AUDIO_SECONDS = 10
SHORT_AUDIO_SECONDS = 3
BATCH_AUDIO_SECONDS = 3600
ROUND_COUNT = 5
#: For the trials that start a process.
PROCESS_ROUND_COUNT = 3
SILERO_ROW = "Silero VAD, 32 ms chunks"


class FileFormat(NamedTuple):
    """An encoding of the input. FFmpeg selects the codec by the extension of `file_name`."""

    file_name: str
    sample_rate: int
    channel_count: int


FILE_FORMATS = {
    "WAV at 48 kHz, stereo": FileFormat("48k.wav", 48_000, 2),
    "MP3 at 48 kHz, stereo": FileFormat("48k.mp3", 48_000, 2),
    "M4A at 48 kHz, stereo": FileFormat("48k.m4a", 48_000, 2),
    "Opus at 48 kHz, stereo": FileFormat("48k.opus", 48_000, 2),
    "FLAC at 16 kHz": FileFormat("16k.flac", 16_000, 1),
}


def feed_chunks(
    samples: Float32Array, preset: str = "default", tiers: list[str] | None = None
) -> None:
    """Feed 16 kHz `samples` to a new `Segmenter` in Silero VAD's chunk length."""
    segmenter = Segmenter(preset=preset, tiers=tiers)
    for chunk in split_into_blocks(samples, CHUNK_SAMPLES):
        segmenter.feed(chunk)


def create_cpu_trial(function: Callable[..., object], *args: object, **kwargs: object) -> Trial:
    """Return a trial that measures the CPU time of `function(*args, **kwargs)`."""
    return partial(measure_time, partial(function, *args, **kwargs))


def format_cpu_cost(cpu_seconds: float, audio_seconds: float) -> str:
    """Format the CPU milliseconds per second of audio."""
    return f"{1000 * cpu_seconds / audio_seconds:.2f}"


def generate_engine_rows(samples: Float32Array, wav_path: Path) -> Iterator[Row]:
    """Yield the CPU cost of Silero VAD, and of each way to run the engine."""
    trials = {
        SILERO_ROW: create_cpu_trial(SileroModel().compute_probabilities, samples),
        "`feed`, 32 ms chunks, three tiers": create_cpu_trial(feed_chunks, samples),
        '`feed`, `tiers=["speech"]`': create_cpu_trial(feed_chunks, samples, tiers=["speech"]),
        "`feed`, `paper` preset": create_cpu_trial(feed_chunks, samples, preset="paper"),
        "`segment`, WAV at 16 kHz": create_cpu_trial(segment, wav_path),
    }
    cpu_times = measure_minimum_times(trials, ROUND_COUNT)
    for name, cpu_time in cpu_times.items():
        ratio = cpu_time / cpu_times[SILERO_ROW]
        yield [name, format_cpu_cost(cpu_time, AUDIO_SECONDS), f"{ratio:.2f}"]


def measure_sphinx_row(samples: Float32Array) -> Row:
    """Time PocketSphinx once on the start of `samples`, and Silero VAD on the same excerpt."""
    excerpt = samples[: SPHINX_AUDIO_SECONDS * SAMPLE_RATE]
    cpu_time = measure_time(partial(SphinxSegmenter("word").find_boundaries, excerpt))
    silero_trial = create_cpu_trial(SileroModel().compute_probabilities, excerpt)
    ratio = cpu_time / min(silero_trial() for _ in range(ROUND_COUNT))
    cost = format_cpu_cost(cpu_time, SPHINX_AUDIO_SECONDS)
    return ["PocketSphinx, live words", cost, f"{ratio:.2f}"]


def generate_thread_rows(samples: Float32Array) -> Iterator[Row]:
    """Yield the throughput of one and of two threads, each with its own `Segmenter`."""

    def feed_in_threads(thread_count: int) -> None:
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(feed_chunks, [samples] * thread_count))

    trials = {
        thread_count: partial(measure_wall_time, partial(feed_in_threads, thread_count))
        for thread_count in (1, 2)
    }
    throughputs = {
        thread_count: thread_count * AUDIO_SECONDS / wall_time
        for thread_count, wall_time in measure_minimum_times(trials, ROUND_COUNT).items()
    }
    for thread_count, throughput in throughputs.items():
        yield [thread_count, round(throughput), f"{throughput / throughputs[1]:.2f}"]


def measure_ffmpeg_decoding(path: Path) -> float:
    """Return the CPU seconds that FFmpeg reports for decoding `path`, without its start-up."""
    output = ["-c:a", "pcm_f32le", "-f", "null", "-"]
    log = run_command("ffmpeg", "-nostdin", "-benchmark", "-threads", 1, "-i", path, *output)
    ((user_time, system_time),) = re.findall(r"utime=([\d.]+)s stime=([\d.]+)s", log)
    return float(user_time) + float(system_time)


def generate_file_rows(samples: Float32Array, wav_path: Path) -> Iterator[Row]:
    """Yield the CPU cost of `segment` on each of `FILE_FORMATS`, with and without decoding."""
    trials = {SILERO_ROW: create_cpu_trial(SileroModel().compute_probabilities, samples)}
    for name, file_format in FILE_FORMATS.items():
        path = wav_path.with_name(file_format.file_name)
        options = ["-ar", file_format.sample_rate, "-ac", file_format.channel_count]
        run_command("ffmpeg", "-nostdin", "-i", wav_path, *options, path)
        trials[f"segment {name}"] = create_cpu_trial(segment, path)
        trials[f"decode {name}"] = partial(measure_ffmpeg_decoding, path)
    cpu_times = measure_minimum_times(trials, PROCESS_ROUND_COUNT)
    for name in FILE_FORMATS:
        total_time = cpu_times[f"segment {name}"]
        decoding_time = cpu_times[f"decode {name}"]
        yield [
            name,
            format_cpu_cost(total_time, AUDIO_SECONDS),
            format_cpu_cost(decoding_time, AUDIO_SECONDS),
            f"{(total_time - decoding_time) / cpu_times[SILERO_ROW]:.2f}",
        ]


def measure_command(*command: object) -> float:
    """Return the wall time of `command`."""
    return measure_wall_time(partial(run_command, *command))


def measure_daemon_start(source_path: Path) -> float:
    """Return the wall time until `streamseg serve` logs that it is ready."""
    endpoint = f"ipc://{source_path.parent}/events"
    command = [*STREAMSEG_COMMAND, "serve", f"--source={source_path}", f"--publish={endpoint}"]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE) as daemon:
        is_ready = any(b"ready" in line for line in daemon.stderr or ())
        wall_time = time.perf_counter() - start
        daemon.terminate()
    if not is_ready:
        raise subprocess.CalledProcessError(daemon.returncode, command)
    return wall_time


def measure_first_run(audio_path: Path) -> float:
    """Return the wall time of `streamseg segment` from a package copy with no compiled kernels."""
    install_directory = audio_path.with_name("install")
    cache_directory = install_directory / "cache"
    shutil.copytree(
        PACKAGE_DIRECTORY,
        install_directory / PACKAGE_DIRECTORY.name,
        ignore=shutil.ignore_patterns("kernels-*"),
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache_directory)}
    command = [*STREAMSEG_COMMAND, "segment", audio_path]
    wall_time = measure_wall_time(
        partial(run_command, *command, cwd=install_directory, env=environment)
    )
    if not any(cache_directory.glob("*/*/*.nbc")):
        raise RuntimeError(f"expected compiled kernels in {cache_directory}, found none")
    return wall_time


def measure_batch(wav_path: Path, job_count: int) -> float:
    """Return the wall time of `streamseg segment` on `BATCH_AUDIO_SECONDS` of recordings."""
    input_directory = wav_path.with_name(f"input-{job_count}")
    output_directory = wav_path.with_name(f"output-{job_count}")
    input_directory.mkdir()
    for index in range(BATCH_AUDIO_SECONDS // AUDIO_SECONDS):
        (input_directory / f"{index}.wav").symlink_to(wav_path)
    options = [f"--out={output_directory}", f"--jobs={job_count}"]
    return measure_command(*STREAMSEG_COMMAND, "segment", input_directory, *options)


def generate_command_rows(samples: Float32Array, wav_path: Path) -> Iterator[Row]:
    """Yield the wall time of each command, including the interpreter's start-up."""
    short_path = wav_path.with_name("short.wav")
    soundfile.write(short_path, samples[: SHORT_AUDIO_SECONDS * SAMPLE_RATE], SAMPLE_RATE)
    import_command = [sys.executable, "-c", "from streamseg import Subscriber"]
    segment_row = f"`segment` on {SHORT_AUDIO_SECONDS} s"
    trials = {
        "`--help`": partial(measure_command, *STREAMSEG_COMMAND, "--help"),
        "Importing `Subscriber`": partial(measure_command, *import_command),
        segment_row: partial(measure_command, *STREAMSEG_COMMAND, "segment", short_path),
        "`serve` until ready": partial(measure_daemon_start, short_path),
    }
    wall_times = measure_minimum_times(trials, PROCESS_ROUND_COUNT)
    wall_times[f"{segment_row}, the first run after installation"] = measure_first_run(short_path)
    for job_count in (1, 2):
        wall_times[f"`segment --jobs {job_count}` on an hour"] = measure_batch(wav_path, job_count)
    for name, wall_time in wall_times.items():
        yield [name, f"{wall_time:.2f} s"]


def main() -> None:
    """Print the engine's table and, unless `part` is "engine", the other three."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["all", "engine"], default="all")
    part = parser.parse_args().part
    samples = build_timit_stream().samples[: AUDIO_SECONDS * SAMPLE_RATE]
    with create_socket_directory() as directory:
        wav_path = directory / "speech.wav"
        soundfile.write(wav_path, samples, SAMPLE_RATE)
        header = ["Job", "CPU ms per second", "x Silero"]
        engine_rows = list(generate_engine_rows(samples, wav_path))
        if part == "engine":
            print_table("Engine", header, engine_rows)
            return
        print_table("Engine", header, [*engine_rows, measure_sphinx_row(samples)])
        header = ["Threads", "Seconds of audio per second", "Speedup"]
        print_table("Threads that each feed 32 ms chunks", header, generate_thread_rows(samples))
        header = ["`segment` on", "CPU ms per second", "FFmpeg alone", "The difference, x Silero"]
        print_table("Files", header, generate_file_rows(samples, wav_path))
        print_table("Commands", ["Command", "Wall time"], generate_command_rows(samples, wav_path))


if __name__ == "__main__":
    main()
