"""`streamseg live`, which starts its own daemon, and its display of real events."""

import os
import pty
import subprocess
import termios
from contextlib import suppress

from streamseg import Sender
from streamseg.demo import CLIP
from streamseg.display.terminal import StreamPanel
from streamseg.events import DEFAULT_TIERS
from tests.support.processes import (
    STREAMSEG_COMMAND,
    assert_refused,
    collect_until_end,
    parse_json_lines,
    run_streamseg,
)


def read_terminal_output(descriptor):
    """Read a pseudoterminal's master side until its slave side is closed, and then close it."""
    output = b""
    with os.fdopen(descriptor, "rb", buffering=0) as terminal, suppress(OSError):
        for chunk in iter(lambda: terminal.read(1 << 16), b""):
            output += chunk
    return output.decode()


def test_terminal_shows_meter_and_timelines(sentence_path):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 100))
    command = [*STREAMSEG_COMMAND, "live", "--source", sentence_path]
    with subprocess.Popen(command, stdout=slave, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(slave)
        output = read_terminal_output(master)
    assert process.returncode == 0
    for text in ("sentence", "running", " dB", "━", "█", "▓", *DEFAULT_TIERS):
        assert text in output


def test_tiers_are_passed_to_the_daemon(sentence_path):
    result = run_streamseg("live", "--source", sentence_path, "--tier=word")
    assert {event["tier"] for event in parse_json_lines(result.stdout)} == {"word"}


def test_source_failure_is_reported():
    result = run_streamseg("live", "--source", CLIP, "--channel=3")
    assert "no channel 3" in result.stderr
    assert result.returncode == 1


def test_daemon_startup_error_is_reported():
    assert_refused(run_streamseg("live", "--source", CLIP, "--preset=papre"), "'paper'")


def test_panel_of_call_is_removed_at_its_end(ingest_daemon, ingest_subscriber):
    with Sender(ingest_daemon.accept_endpoint, "call") as sender:
        sender.send(bytes(640))
    events = collect_until_end(ingest_subscriber, "call")
    panel = StreamPanel("call", events[0].run, [])
    panel.add_event(events[0])
    assert not panel.is_expired
    panel.add_event(events[-1])
    assert panel.is_expired
