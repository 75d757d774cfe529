"""Runs streamseg in real processes, and collects their output and events."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from streamseg import Subscriber
from streamseg.events import Boundary

STREAMSEG_COMMAND = [sys.executable, "-m", "streamseg"]
#: The same with fault injection; see fault_injection.py.
FAULTY_STREAMSEG_COMMAND = [sys.executable, Path(__file__).with_name("fault_injection.py")]
#: `serve` options that process a file at full speed, once a subscriber has connected.
UNPACED_OPTIONS = ("--speed=0", "--wait-for-subscriber")
TIMEOUT_SECONDS = 40

_COMMAND_TIMEOUT_SECONDS = 200
_POLL_INTERVAL_SECONDS = 0.02


def run_streamseg(*arguments, **options):
    """Run a command to completion with its output captured. `options` go to `subprocess.run`."""
    command = [*STREAMSEG_COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=_COMMAND_TIMEOUT_SECONDS, **options
    )


def parse_json_lines(text):
    """Return the value on each line of `text`."""
    return [json.loads(line) for line in text.splitlines()]


def assert_refused(result, *substrings):
    """Assert that a command failed with a one-line error that contains every substring."""
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for substring in substrings:
        assert str(substring) in result.stderr, result.stderr


def wait_until(condition):
    """Poll `condition` for at most `TIMEOUT_SECONDS`, and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"the condition stayed false for {TIMEOUT_SECONDS} s"
        time.sleep(_POLL_INTERVAL_SECONDS)


def collect_until(events, condition):
    """Return the events up to and including the first that satisfies `condition`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    collected = []
    for event in events:
        collected.append(event)
        if condition(event):
            return collected
        assert time.monotonic() < deadline, f"no match in {TIMEOUT_SECONDS} s; the last is {event}"
    raise AssertionError(f"the events ended with no match; the last is {collected[-1:]}")


def collect_until_type(events, event_type):
    """Return the events up to and including the first whose `type` is `event_type`."""
    return collect_until(events, lambda event: event.type == event_type)


def collect_until_end(events, stream):
    """Return the events of `stream`, up to and including its `end`."""
    collected = collect_until(events, lambda event: event.type == "end" and event.stream == stream)
    return [event for event in collected if event.stream == stream]


def get_boundary_keys(events, stream=None):
    """Return (tier, edge, sample) for each boundary in `events`, or only for those of `stream`."""
    return [
        (event.tier, event.edge, event.sample)
        for event in events
        if isinstance(event, Boundary) and (stream is None or event.stream == stream)
    ]


def get_gap_ranges(events):
    """Return (start, end), in samples, for each gap in `events`."""
    return [(event.start, event.end) for event in events if event.type == "gap"]


class Daemon:
    """A `streamseg serve` process.

    Args:
        arguments: for `serve`.
        endpoint: passed as --publish, unless it is None.
        command: what precedes `serve` on the command line.
        options: for `subprocess.Popen`.
    """

    def __init__(self, arguments, endpoint, *, command=STREAMSEG_COMMAND, **options):
        self.endpoint = endpoint
        self._log_file = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        publish_arguments = ["--publish", endpoint] if endpoint else []
        command_line = [*command, "serve", *publish_arguments, *map(str, arguments)]
        self.process = subprocess.Popen(command_line, stderr=self._log_file, **options)

    @property
    def log(self):
        """The daemon's standard error so far."""
        return Path(self._log_file.name).read_text()

    def wait_for_log(self, text):
        """Wait until the log contains `text`, failing if the daemon exits first; return self."""
        wait_until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log
        return self

    def subscribe(self, **options):
        """Return a `Subscriber` to this daemon, which by default also yields status events."""
        defaults = {"status": True, "timeout": TIMEOUT_SECONDS}
        return Subscriber(self.endpoint, **(defaults | options))

    def wait(self):
        """Wait for the daemon to exit, and return its exit code."""
        return self.process.wait(TIMEOUT_SECONDS)

    def kill(self):
        """Send SIGKILL, and reap the process."""
        self.process.kill()
        self.process.wait()


@contextmanager
def create_daemon_starter(directory):
    """Yield a function that starts a `Daemon`. On exit, kill each one and print its log.

    The function takes the arguments of `serve`, and the keyword arguments of `Daemon`. `endpoint`
    defaults to events.sock in `directory`. `config_text` is written to daemon.toml there, which is
    passed as --config.
    """
    daemons = []

    def start_daemon(
        *arguments, endpoint=f"ipc://{directory}/events.sock", config_text=None, **options
    ):
        if config_text is not None:
            config_path = directory / "daemon.toml"
            config_path.write_text(config_text)
            arguments = (*arguments, "--config", config_path)
        daemon = Daemon(arguments, endpoint, **options)
        daemons.append(daemon)
        return daemon

    try:
        yield start_daemon
    finally:
        for daemon in daemons:
            daemon.kill()
            print(daemon.log)
