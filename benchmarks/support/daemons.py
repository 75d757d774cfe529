"""Daemon processes for the benchmarks, and their CPU and memory use."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.paths import create_socket_directory
from tests.support.processes import Daemon


class ResourceUsage(NamedTuple):
    """The totals of a process and its children."""

    cpu_seconds: float
    resident_megabytes: float


@contextmanager
def start_daemon(directory: Path, *arguments: object, **popen_options: object) -> Iterator[Daemon]:
    """Run `streamseg serve` with `arguments`, publishing in `directory`. Kill it on exit."""
    daemon = Daemon(arguments, f"ipc://{directory}/events", **popen_options)
    try:
        yield daemon
    finally:
        daemon.kill()


@contextmanager
def start_call_daemon(*arguments: object) -> Iterator[tuple[Daemon, str]]:
    """Yield a ready daemon that accepts up to 10,000 calls, and its endpoint for senders."""
    with create_socket_directory() as directory:
        endpoint = f"ipc://{directory}/calls"
        config_path = directory / "calls.toml"
        config_path.write_text("daemon.max_calls = 10_000")
        options = ["--accept", endpoint, "--config", config_path, *arguments]
        with start_daemon(directory, *options) as daemon:
            daemon.wait_for_log("ready")
            yield daemon, endpoint


def get_cpu_time(pid: int) -> float:
    """Return the CPU seconds of process `pid` from its CPU clock; psutil resolves only 10 ms.

    Raises:
        OSError: if the process does not exist.
    """
    clock_id = ctypes.c_int()
    error_number = ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock_id))
    if error_number:
        raise OSError(error_number, f"no CPU clock for pid={pid}: {os.strerror(error_number)}")
    return time.clock_gettime(clock_id.value)


def get_resource_usage(daemon: Daemon) -> ResourceUsage:
    """Return the usage of `daemon`, including its capture process."""
    parent = psutil.Process(daemon.process.pid)
    processes = [parent, *parent.children()]
    return ResourceUsage(
        cpu_seconds=sum(get_cpu_time(process.pid) for process in processes),
        resident_megabytes=sum(process.memory_info().rss for process in processes) / 1e6,
    )
