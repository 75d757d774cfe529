"""Losses, added delay, CPU and memory of one daemon that accepts calls.

    python -m benchmarks.calls [CALLS [SECONDS]]    concurrent calls, in real time
    python -m benchmarks.calls short [CALLS]        consecutive short calls, to detect leaks

The calls are 8 kHz mu-law speech in 20 ms packets, all sent by one process. The added delay of a
boundary is from the scheduled time of the packet that triggers it until a subscriber receives it.
"""

import math
import multiprocessing
import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.support.daemons import get_cpu_time, get_resource_usage, start_call_daemon
from benchmarks.support.datasets import TELEPHONE_SAMPLE_RATE, split_into_blocks
from benchmarks.support.tables import Row, print_table
from streamseg import Segmenter, Sender
from streamseg.demo import CLIP
from streamseg.events import BoundaryEvent, End, Event, Idle, Lost, Tier
from streamseg.pcm import decode_samples, encode_samples
from tests.support.ports import find_free_port
from tests.support.processes import Daemon, collect_until

PACKET_SAMPLES = 160
PACKET_SECONDS = PACKET_SAMPLES / TELEPHONE_SAMPLE_RATE
#: The time allowed for the sender process to start, before the first call.
SENDER_STARTUP_SECONDS = 5.0
#: The starts of the calls are spread evenly over this interval.
RAMP_SECONDS = 2.0
MIN_SLEEP_SECONDS = 0.001
SHORT_CALL_SECONDS = 0.1


class UsageSnapshot(NamedTuple):
    """The cumulative usage of both processes at one `time.monotonic()`."""

    time: float
    daemon_cpu_seconds: float
    sender_cpu_seconds: float
    daemon_megabytes: float


@dataclass
class DeliveryStatistics:
    """Accumulates the events that a subscriber receives from all calls.

    Attributes:
        start_times: the `time.monotonic()` of each call's first packet. A call's name is its index.
        trigger_packets: the result of `find_trigger_packets`.
        samples_per_call: the number of samples that each call sends.
        delays: the added delay of each boundary, in seconds.
    """

    start_times: list[float]
    trigger_packets: dict[tuple[Tier, int], int]
    samples_per_call: int
    delays: list[float] = field(default_factory=list)
    lost_sample_count: int = 0
    missed_event_count: int = 0
    ended_call_count: int = 0

    def record_event(self, event: Event, arrival_time: float) -> None:
        """Add `event`, which was received at the `time.monotonic()` of `arrival_time`."""
        match event:
            case BoundaryEvent() if (event.tier, event.seq) in self.trigger_packets:
                packet_index = self.trigger_packets[event.tier, event.seq]
                send_time = self.start_times[int(event.stream)] + packet_index * PACKET_SECONDS
                self.delays.append(arrival_time - send_time)
            case Lost():
                self.missed_event_count += event.count
            case End():
                unprocessed_sample_count = self.samples_per_call - event.sample
                self.lost_sample_count += event.lost_samples + unprocessed_sample_count
                self.ended_call_count += 1


def build_packets(seconds: float) -> list[bytes]:
    """Return `seconds` of the looped demo clip as mu-law packets."""
    samples, sample_rate = soundfile.read(CLIP)
    narrowband = resample_poly(samples, TELEPHONE_SAMPLE_RATE, sample_rate)
    looped = np.resize(narrowband, round(seconds * TELEPHONE_SAMPLE_RATE))
    return list(split_into_blocks(encode_samples(looped, "mulaw"), PACKET_SAMPLES))


def find_trigger_packets(packets: list[bytes]) -> dict[tuple[Tier, int], int]:
    """Map each boundary's tier and `seq` to the index of the packet after which it is emitted."""
    segmenter = Segmenter(TELEPHONE_SAMPLE_RATE)
    sequence_numbers: Counter[Tier] = Counter()
    trigger_packets = {}
    for packet_index, packet in enumerate(packets):
        for boundary in segmenter.feed(decode_samples(packet, "mulaw")):
            trigger_packets[boundary.tier, sequence_numbers[boundary.tier]] = packet_index
            sequence_numbers[boundary.tier] += 1
    return trigger_packets


def schedule_calls(call_count: int) -> list[float]:
    """Return the `time.monotonic()` at which each call starts."""
    # The jitter spreads the packets over the packet interval, as those of independent callers are.
    jitter = np.random.default_rng(0).uniform(0, PACKET_SECONDS, call_count)
    offsets = np.linspace(0, RAMP_SECONDS, call_count) + jitter
    first_start_time = time.monotonic() + SENDER_STARTUP_SECONDS
    return [first_start_time + float(offset) for offset in offsets]


def send_calls(endpoint: str, packets: list[bytes], start_times: list[float]) -> None:
    """Send `packets` in real time on one call for each of `start_times`, then close the calls."""
    senders = [
        Sender(endpoint, str(call_index), TELEPHONE_SAMPLE_RATE, "mulaw")
        for call_index in range(len(start_times))
    ]
    send_times = np.add.outer(start_times, PACKET_SECONDS * np.arange(len(packets)))
    for flat_index in np.argsort(send_times, axis=None).tolist():
        call_index, packet_index = divmod(flat_index, len(packets))
        wait_seconds = start_times[call_index] + packet_index * PACKET_SECONDS - time.monotonic()
        if wait_seconds > 0:
            time.sleep(max(wait_seconds, MIN_SLEEP_SECONDS))
        senders[call_index].send(packets[packet_index])
    for sender in senders:
        sender.close()


def receive_calls(
    events: Iterable[Event], statistics: DeliveryStatistics, daemon: Daemon, sender_pid: int
) -> list[UsageSnapshot]:
    """Record `events` in `statistics` until every call has ended.

    Returns:
        The usage at the start and at the end of the interval in which all calls are open.
    """
    start_times = statistics.start_times
    call_seconds = statistics.samples_per_call / TELEPHONE_SAMPLE_RATE
    snapshot_times = [max(start_times), min(start_times) + call_seconds - PACKET_SECONDS, math.inf]
    snapshots: list[UsageSnapshot] = []
    for event in events:
        now = time.monotonic()
        if now >= snapshot_times[len(snapshots)]:
            cpu_seconds, megabytes = get_resource_usage(daemon)
            snapshots.append(UsageSnapshot(now, cpu_seconds, get_cpu_time(sender_pid), megabytes))
        statistics.record_event(event, now)
        if statistics.ended_call_count == len(start_times):
            break
    return snapshots


def run_concurrent_calls(call_count: int = 100, call_seconds: int = 8) -> None:
    """Run `call_count` overlapping calls of `call_seconds` each, and print one row."""
    packets = build_packets(call_seconds)
    trigger_packets = find_trigger_packets(packets)
    with start_call_daemon() as (daemon, endpoint), daemon.subscribe() as events:
        collect_until(events, lambda event: isinstance(event, Idle))
        idle_megabytes = get_resource_usage(daemon).resident_megabytes
        start_times = schedule_calls(call_count)
        statistics = DeliveryStatistics(
            start_times, trigger_packets, call_seconds * TELEPHONE_SAMPLE_RATE
        )
        sender_process = multiprocessing.get_context("spawn").Process(
            target=send_calls, args=(endpoint, packets, start_times)
        )
        sender_process.start()
        assert sender_process.pid is not None
        first, last = receive_calls(events, statistics, daemon, sender_process.pid)
        sender_process.join()
    elapsed = last.time - first.time
    cells = {
        "Calls": call_count,
        "Seconds lost": f"{statistics.lost_sample_count / TELEPHONE_SAMPLE_RATE:.2f}",
        "Events missed": statistics.missed_event_count,
        "Median delay, ms": f"{1000 * np.median(statistics.delays):.1f}",
        "99th percentile": f"{1000 * np.percentile(statistics.delays, 99):.1f}",
        "Daemon, cores": f"{(last.daemon_cpu_seconds - first.daemon_cpu_seconds) / elapsed:.2f}",
        "Senders, cores": f"{(last.sender_cpu_seconds - first.sender_cpu_seconds) / elapsed:.2f}",
        "MB per call": f"{(last.daemon_megabytes - idle_megabytes) / call_count:.2f}",
    }
    print_table("Concurrent calls", cells.keys(), [cells.values()])


def count_metric_series(port: int) -> int:
    """Return the number of Prometheus series that the daemon serves on `port`."""
    with urlopen(f"http://127.0.0.1:{port}") as response:
        return sum(not line.startswith(b"#") for line in response)


def run_short_calls(call_count: int = 10_000) -> None:
    """Run `call_count` consecutive calls, and print the memory and series count at four points."""
    payload = b"".join(build_packets(SHORT_CALL_SECONDS))
    checkpoints = {call_count // 100, call_count // 10, call_count // 2, call_count}
    port = find_free_port()
    rows: list[Row] = []
    with start_call_daemon("--metrics", port) as (daemon, endpoint):
        for call_number in range(1, call_count + 1):
            with Sender(endpoint, f"call-{call_number}", TELEPHONE_SAMPLE_RATE, "mulaw") as sender:
                sender.send(payload)
            if call_number in checkpoints:
                series_count = count_metric_series(port)
                megabytes = get_resource_usage(daemon).resident_megabytes
                rows.append([call_number, f"{megabytes:.1f}", series_count])
    print_table("Consecutive short calls", ["Calls", "MB", "Metric series"], rows)


def main() -> None:
    """Run the mode that the command line selects."""
    match sys.argv[1:]:
        case ["short", *arguments]:
            run_short_calls(*map(int, arguments))
        case arguments:
            run_concurrent_calls(*map(int, arguments))


if __name__ == "__main__":
    main()
