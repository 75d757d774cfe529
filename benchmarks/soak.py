"""Stability of the daemon's memory, CPU cost and boundary times over a long stream.

A loop of 44.1 kHz speech is piped to the daemon without pacing. The first repetition in each hour
is compared with that of hour 1.
"""

import argparse
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from benchmarks.support.daemons import ResourceUsage, get_resource_usage, start_daemon
from benchmarks.support.datasets import build_timit_stream, resample_clip
from benchmarks.support.tables import Row, print_table
from streamseg.evaluation.metrics import count_boundaries
from streamseg.events import BoundaryEvent, Gap, Lost
from streamseg.pcm import convert_to_int16
from tests.support.paths import create_socket_directory

SOURCE_RATE = 44_100
HOUR_SECONDS = 3600
LOOP_SECONDS = 240
LOOP_SAMPLES = LOOP_SECONDS * SOURCE_RATE
LOOPS_PER_HOUR = HOUR_SECONDS // LOOP_SECONDS
TOLERANCE_SECONDS = 0.001


@dataclass
class SoakResult:
    """The observations of one run.

    Attributes:
        phone_times: by hour, the phone boundaries of its first repetition, in seconds.
        usage: by hour, the daemon's usage at its first boundary.
        loss_count: the number of `gap` and `lost` events.
        sample_count: the samples that the daemon reports having processed.
    """

    phone_times: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    usage: dict[int, ResourceUsage] = field(default_factory=dict)
    loss_count: int = 0
    sample_count: int = 0


def write_repeatedly(pipe: IO[bytes], payload: bytes, repeat_count: int) -> None:
    """Write `payload` to `pipe` `repeat_count` times, then close it."""
    with pipe:
        for _ in range(repeat_count):
            pipe.write(payload)


def run_soak(loop_count: int) -> SoakResult:
    """Pipe `loop_count` repetitions of the loop through a daemon, and observe its phone tier."""
    pcm = convert_to_int16(resample_clip(build_timit_stream(), SOURCE_RATE)[:LOOP_SAMPLES])
    options = ["--source=-", f"--rate={SOURCE_RATE}", "--speed=0", "--wait-for-subscriber"]
    result = SoakResult()
    with (
        create_socket_directory() as directory,
        start_daemon(directory, *options, stdin=subprocess.PIPE) as daemon,
        daemon.subscribe(tiers=["phone"]) as events,
    ):
        writer_arguments = (daemon.process.stdin, pcm.tobytes(), loop_count)
        threading.Thread(target=write_repeatedly, args=writer_arguments, daemon=True).start()
        for event in events:
            if isinstance(event, Gap | Lost):
                result.loss_count += 1
            elif isinstance(event, BoundaryEvent):
                hour, sample_in_hour = divmod(event.sample, HOUR_SECONDS * SOURCE_RATE)
                if hour not in result.usage:
                    result.usage[hour] = get_resource_usage(daemon)
                if sample_in_hour < LOOP_SAMPLES:
                    result.phone_times[hour].append(sample_in_hour / SOURCE_RATE)
        result.sample_count = events.statuses["stdin"].sample
    return result


def generate_rows(result: SoakResult, hour_count: int) -> Iterator[Row]:
    """Yield a row for hour 2, the middle hour and the last hour."""
    reference = np.array(result.phone_times[1])
    for hour in sorted({2, max(2, hour_count // 2), hour_count}):
        counts = count_boundaries(np.array(result.phone_times[hour]), reference, TOLERANCE_SECONDS)
        cpu_seconds = result.usage[hour].cpu_seconds - result.usage[hour - 1].cpu_seconds
        megabytes = result.usage[hour].resident_megabytes
        yield [hour, f"{megabytes:.1f}", f"{1000 * cpu_seconds / HOUR_SECONDS:.2f}", counts.f1]


def main() -> None:
    """Print the table, then the sample and loss counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hours", nargs="?", type=int, default=28, help="of audio; at least 2")
    hour_count = parser.parse_args().hours
    # The extra repetition is the one that is compared for the last hour.
    loop_count = hour_count * LOOPS_PER_HOUR + 1
    result = run_soak(loop_count)
    header = ["Hour", "MB", "CPU ms per second", "% of phones within 1 ms of hour 1"]
    print_table("Soak", header, generate_rows(result, hour_count))
    print(
        f"\n{result.sample_count:,} of {loop_count * LOOP_SAMPLES:,} samples processed;"
        f" {result.loss_count} losses"
    )


if __name__ == "__main__":
    main()
