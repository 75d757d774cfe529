"""CPU time of the components around the engine and the daemon, on a small and a large input.

Each `measure_*` function takes a working directory and the seconds of audio to process, and returns
CPU seconds. Those of a command include its start-up.
"""

import argparse
import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

# OpenBLAS reads this variable when NumPy is imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
import torch
from loguru import logger

from benchmarks.adapters import ADAPTERS, FRAME_SAMPLES, Adapter
from benchmarks.support.daemons import start_call_daemon
from benchmarks.support.datasets import build_timit_stream, find_corpus_recordings
from benchmarks.support.tables import Row, print_table
from benchmarks.support.timing import get_child_cpu_time, measure_time, run_command
from streamseg import Boundary, Chunker, Sender, Subscriber, preset_settings, segment
from streamseg.annotations.readers import read_labels
from streamseg.annotations.textgrid_writer import TextGridWriter
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.errors import StreamsegError
from streamseg.events import DEFAULT_TIERS
from streamseg.model.loading import load_model
from streamseg.model.manifest import StreamingManifest
from streamseg.pcm import encode_samples
from streamseg.training.config import Schedule, TrainingConfig
from streamseg.training.data.corpus import load_augmenter, read_labelled_recordings
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.scenes import SceneGenerator
from streamseg.training.networks.streaming_batches import StreamingBatches
from streamseg.training.networks.streaming_trainer import StreamingTrainer
from tests.support.paths import create_socket_directory
from tests.support.processes import STREAMSEG_COMMAND

MINUTE_SECONDS = 60
HOUR_SECONDS = 3600
#: One optimizer update covers this many network steps of each sequence in the batch.
TRAINING_SEQUENCE_STEPS = 125
TRAINING_SEQUENCE_SECONDS = 2.5
#: The number of speech, noise and impulse response files that the training step loads.
TRAINING_FILE_COUNT = 5


class Component(NamedTuple):
    """One row of the table."""

    name: str
    measure: Callable[[Path, int], float]
    small_seconds: int
    large_seconds: int


def build_speech(seconds: int) -> Float32Array:
    """Return `seconds` of looped 16 kHz TIMIT speech."""
    return np.resize(build_timit_stream().samples, seconds * SAMPLE_RATE)


def write_recording(directory: Path, seconds: int) -> Path:
    """Write `build_speech(seconds)` as a WAV file, unless it exists, and return its path."""
    path = directory / f"{seconds}.wav"
    if not path.exists():
        soundfile.write(path, build_speech(seconds), SAMPLE_RATE)
    return path


def get_textgrid_path(directory: Path, seconds: int) -> Path:
    """Return the path of the labels of `write_recording(directory, seconds)`."""
    return directory / f"{seconds}.TextGrid"


@cache
def segment_one_minute() -> list[Boundary]:
    """Return the boundaries of one minute of speech."""
    return segment(build_speech(MINUTE_SECONDS), SAMPLE_RATE).boundaries


def time_streamseg_command(*arguments: object) -> float:
    """Return the CPU seconds of `streamseg` with `arguments`."""
    return measure_time(partial(run_command, *STREAMSEG_COMMAND, *arguments), get_child_cpu_time)


def measure_adapter(adapter: Adapter[Any], _directory: Path, seconds: int) -> float:
    """Time a detector in its framework, excluding its construction."""
    detector = adapter.create_detector()
    samples = build_speech(seconds)
    return measure_time(lambda: asyncio.run(adapter.run_detector(detector, samples)))


def measure_chunker(_directory: Path, seconds: int) -> float:
    """Time `Chunker.feed` on 20 ms frames."""
    chunker = Chunker(max_length=5)
    frames = build_speech(seconds).reshape(-1, FRAME_SAMPLES)
    return measure_time(lambda: [chunker.feed(frame) for frame in frames])


def measure_sender(_directory: Path, seconds: int, *, pre_encoded: bool) -> float:
    """Time `Sender.send` of mu-law, given 20 ms frames of bytes if `pre_encoded`, else floats."""
    frames = build_speech(seconds).reshape(-1, FRAME_SAMPLES)
    packets = [encode_samples(frame, "mulaw") if pre_encoded else frame for frame in frames]
    with (
        start_call_daemon() as (_, endpoint),
        Sender(endpoint, "call", SAMPLE_RATE, "mulaw") as sender,
    ):

        def send_packets() -> None:
            for packet in packets:
                sender.send(packet)

        return measure_time(send_packets)


def measure_subscriber(directory: Path, seconds: int) -> float:
    """Time the reading of a recording's events, which are all queued beforehand."""
    endpoint = f"ipc://{directory}/events"
    source_path = write_recording(directory, seconds)
    options = [f"--source={source_path}", f"--publish={endpoint}", "--speed=0"]
    with Subscriber(endpoint) as events:
        run_command(*STREAMSEG_COMMAND, "serve", *options, "--wait-for-subscriber")
        return measure_time(lambda: list(events))


def measure_textgrid_writer(directory: Path, seconds: int) -> float:
    """Time the writing of one minute's boundaries, repeated, to `get_textgrid_path`."""
    cpu_seconds = 0.0
    with get_textgrid_path(directory, seconds).open("w") as file:
        writer = TextGridWriter(file, DEFAULT_TIERS)
        for offset_seconds in range(0, seconds, MINUTE_SECONDS):
            boundaries = [
                replace(
                    boundary,
                    sample=boundary.sample + offset_seconds * SAMPLE_RATE,
                    time=boundary.time + offset_seconds,
                    label="",
                )
                for boundary in segment_one_minute()
            ]
            cpu_seconds += measure_time(partial(writer.write, boundaries))
        return cpu_seconds + measure_time(partial(writer.finish, seconds))


def write_textgrid(directory: Path, seconds: int) -> Path:
    """Write the TextGrid of `measure_textgrid_writer`, unless it exists, and return its path."""
    path = get_textgrid_path(directory, seconds)
    if not path.exists():
        measure_textgrid_writer(directory, seconds)
    return path


def measure_textgrid_reader(directory: Path, seconds: int) -> float:
    """Time the parsing of a TextGrid."""
    return measure_time(partial(read_labels, [write_textgrid(directory, seconds)]))


def measure_scoring_command(command: str, directory: Path, seconds: int) -> float:
    """Time `evaluate` or `tune` on one recording, labelled with the engine's own boundaries."""
    write_textgrid(directory, seconds)
    return time_streamseg_command(command, write_recording(directory, seconds))


def measure_plot_command(directory: Path, seconds: int) -> float:
    """Time `plot` on a whole recording."""
    options = [f"--end={seconds}", f"-o{directory}/{seconds}.png"]
    return time_streamseg_command("plot", write_recording(directory, seconds), *options)


def measure_accurate_preset(_directory: Path, seconds: int) -> float:
    """Time `segment` with the `accurate` preset."""
    return measure_time(partial(segment, build_speech(seconds), SAMPLE_RATE, preset="accurate"))


def build_trainer(batch_size: int) -> StreamingTrainer:
    """Return a trainer for one update of a new network with the bundled network's shape."""
    config = TrainingConfig(
        find_corpus_recordings("train")[:TRAINING_FILE_COUNT],
        find_corpus_recordings("noise")[:TRAINING_FILE_COUNT],
        find_corpus_recordings("rooms")[:TRAINING_FILE_COUNT],
    )
    recordings, _ = read_labelled_recordings(config)
    dataset = AugmentedDataset(SceneGenerator(recordings), load_augmenter(config), seed=0)
    batches = StreamingBatches(
        dataset, cooldown_start=1, batch_size=batch_size, step_count=TRAINING_SEQUENCE_STEPS
    )
    manifest = load_model(preset_settings()).manifest
    assert isinstance(manifest, StreamingManifest)
    schedule = Schedule(batch_count=1, peak_learning_rate=1e-3)
    return StreamingTrainer(manifest.network, manifest.features, batches, schedule)


def measure_training_step(directory: Path, seconds: int) -> float:
    """Time one optimizer update, including the child process that generates its batch."""
    trainer = build_trainer(batch_size=int(seconds / TRAINING_SEQUENCE_SECONDS))
    return measure_time(
        lambda: list(trainer.train_remaining_batches(directory / f"{seconds}.pt")),
        clock=lambda: time.process_time() + get_child_cpu_time(),
    )


COMPONENTS = [
    *(
        Component(
            f"{adapter.framework}, {adapter.name}", partial(measure_adapter, adapter), 10, 120
        )
        for adapter in ADAPTERS
    ),
    Component("`Chunker`, 20 ms frames", measure_chunker, 10, 600),
    Component("`Sender`, bytes", partial(measure_sender, pre_encoded=True), 10, 120),
    Component("`Sender`, floats to mu-law", partial(measure_sender, pre_encoded=False), 10, 120),
    Component("`Subscriber`", measure_subscriber, 10, 300),
    Component("Writing a TextGrid", measure_textgrid_writer, 60, 10 * HOUR_SECONDS),
    Component("Reading a TextGrid", measure_textgrid_reader, 60, 10 * HOUR_SECONDS),
    Component(
        "`streamseg evaluate`", partial(measure_scoring_command, "evaluate"), 60, HOUR_SECONDS
    ),
    Component("`streamseg tune`", partial(measure_scoring_command, "tune"), 60, 600),
    Component("`streamseg plot`", measure_plot_command, 10, 120),
    Component("`segment`, `accurate` preset", measure_accurate_preset, 3, 60),
    Component("A training step", measure_training_step, 10, 80),
]


def measure_component(component: Component, directory: Path) -> Row:
    """Return the row of `component`. An input that streamseg rejects shows the error message."""
    cells: Row = [component.name]
    for seconds in (component.small_seconds, component.large_seconds):
        cells.append(f"{seconds:,}")
        try:
            cpu_seconds = component.measure(directory, seconds)
        except StreamsegError as error:
            cells += ["rejected", str(error).removeprefix(f"{directory}/")]
        else:
            cells += [f"{cpu_seconds:.2f}", f"{1000 * cpu_seconds / seconds:.2f}"]
    return cells


def main() -> None:
    """Print the rows that the command line selects; by default, all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run the rows whose name contains one of these")
    patterns = parser.parse_args().patterns
    components = [
        component
        for component in COMPONENTS
        if not patterns or any(pattern in component.name for pattern in patterns)
    ]
    logger.disable("pipecat")
    torch.set_num_threads(1)
    cost_columns = ["CPU s", "ms per second"]
    header = ["Component", "Small, s of audio", *cost_columns, "Large, s of audio", *cost_columns]
    with create_socket_directory() as directory:
        rows = (measure_component(component, directory) for component in components)
        print_table("Components", header, rows)


if __name__ == "__main__":
    main()
