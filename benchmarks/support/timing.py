"""Timers for functions and child processes. All times are in seconds."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

#: Runs a workload once, and returns the time that it took.
type Trial = Callable[[], float]


def measure_time(
    workload: Callable[[], object], clock: Callable[[], float] = time.process_time
) -> float:
    """Return the increase in `clock` during `workload`; by default, this process's CPU time."""
    start = clock()
    workload()
    return clock() - start


def measure_wall_time(workload: Callable[[], object]) -> float:
    """Return the elapsed time of `workload`."""
    return measure_time(workload, time.perf_counter)


def get_child_cpu_time() -> float:
    """Return the CPU time of the child processes that have been waited for."""
    times = os.times()
    return times.children_user + times.children_system


def measure_minimum_times[Key](trials: Mapping[Key, Trial], round_count: int) -> dict[Key, float]:
    """Return each trial's minimum time over `round_count` rounds.

    The minimum excludes one-time costs such as compilation. Each round runs every trial, so that a
    period of background load affects all of them equally.
    """
    minimum_times = dict.fromkeys(trials, math.inf)
    for _ in range(round_count):
        for name, trial in trials.items():
            minimum_times[name] = min(minimum_times[name], trial())
    return minimum_times


def run_command(
    *command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Run `command`, converting each argument to a string, and return its stderr.

    Raises:
        subprocess.CalledProcessError: if the exit status is not 0.
    """
    arguments = [str(argument) for argument in command]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True, cwd=cwd, env=env)
    return result.stderr
