"""The parent's side of the child process: starting it, reading its messages and killing it."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.errors import AudioError, MicrophoneError
from streamseg.sources.block import RESAMPLER_LOOKAHEAD_SECONDS
from streamseg.sources.microphone import child
from streamseg.sources.microphone.messages import (
    HEADER,
    InputDevice,
    MessageKind,
    OpenReply,
    RecordRequest,
)
from streamseg.sources.options import SourceOptions

#: After this long without output from the child, the sound server counts as frozen.
OPEN_TIMEOUT_SECONDS = 5.0
READ_TIMEOUT_SECONDS = 1.5

_PIPE_READ_BYTES = 1 << 16


class CapturedAudio(NamedTuple):
    """One or more consecutive blocks from a microphone.

    Attributes:
        samples: shaped (frames, channels).
        read_at: the monotonic time at which the last sample was read.
        follows_overflow: whether PortAudio reported that audio was lost before the samples.
    """

    samples: NDArray[np.int16]
    read_at: float
    follows_overflow: bool


class Microphone:
    """An input that can be opened repeatedly. It reopens the same input, or none.

    Args:
        name: all or part of a device's name; empty for the default input.
        options: give the channel that is needed and the sample rate.
        period_seconds: the duration of a block.
    """

    def __init__(self, name: str, options: SourceOptions, period_seconds: float) -> None:
        self._request = RecordRequest(
            name=name,
            channel=options.channel,
            sample_rate=options.sample_rate,
            period_seconds=period_seconds,
            first_block_seconds=RESAMPLER_LOOKAHEAD_SECONDS,
        )
        self._process: _ChildProcess | None = None

    @contextmanager
    def open(self) -> Iterator[tuple[OpenReply, Iterator[CapturedAudio]]]:
        """Record in a new child process for the duration of the `with` statement.

        Yields:
            The stream's description, and its audio, which ends only in `MicrophoneError`.

        Raises:
            MicrophoneError: the input is unavailable or has failed; reopening may succeed.
            AudioError: PortAudio is not installed.
        """
        with closing(_ChildProcess(self._request)) as process:
            self._process = process
            reply = OpenReply.from_json(process.receive_message(OPEN_TIMEOUT_SECONDS).payload)
            self._request = self._request._replace(identity=reply.identity)
            yield reply, _receive_audio(process, reply.channel_count)

    def kill_process(self) -> None:
        """Kill the child process, if any, so that a blocked read fails. Safe from any thread."""
        if self._process:
            self._process.kill()


def list_input_devices() -> list[InputDevice]:
    """Return the devices that can record.

    Raises:
        AudioError: PortAudio is not installed, has crashed, or does not respond.
    """
    with closing(_ChildProcess(request=None)) as process:
        return list(json.loads(process.receive_message(OPEN_TIMEOUT_SECONDS).payload))


def _receive_audio(process: _ChildProcess, channel_count: int) -> Iterator[CapturedAudio]:
    while True:
        kind, read_at, payload = process.receive_message(READ_TIMEOUT_SECONDS)
        samples = np.frombuffer(payload, np.int16).reshape(-1, channel_count)
        yield CapturedAudio(samples, read_at, kind == MessageKind.SAMPLES_AFTER_OVERFLOW)


class _Message(NamedTuple):
    #: A `MessageKind`.
    kind: int
    read_at: float
    payload: bytearray


class _ChildProcess:
    """A running child that serves `request`, or lists the devices if that is None."""

    def __init__(self, request: RecordRequest | None) -> None:
        command = [sys.executable, "-P", "-m", child.__name__]
        if request is not None:
            command.append(json.dumps(request))
        self._popen = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self._popen.stdout is not None
        self._pipe = self._popen.stdout
        self._poller = select.poll()
        self._poller.register(self._pipe, select.POLLIN)
        self._buffer = bytearray()

    def receive_message(self, timeout_seconds: float) -> _Message:
        """Return the next message, or raise the error that it holds."""
        header = self._read_exactly(HEADER.size, timeout_seconds)
        payload_bytes, kind, read_at = HEADER.unpack(header)
        payload = self._read_exactly(payload_bytes, timeout_seconds)
        if kind == MessageKind.RETRYABLE_ERROR:
            raise MicrophoneError(json.loads(payload))
        if kind == MessageKind.FATAL_ERROR:
            raise AudioError(json.loads(payload))
        return _Message(kind, read_at, payload)

    def kill(self) -> None:
        self._popen.kill()

    def close(self) -> None:
        self.kill()
        self._popen.wait()
        self._pipe.close()

    def _read_exactly(self, byte_count: int, timeout_seconds: float) -> bytearray:
        while len(self._buffer) < byte_count:
            if not self._poller.poll(1000 * timeout_seconds):
                raise MicrophoneError("the microphone or its sound server does not answer")
            chunk = os.read(self._pipe.fileno(), _PIPE_READ_BYTES)
            if not chunk:
                raise MicrophoneError("PortAudio stopped; check the sound server and ALSA's setup")
            self._buffer += chunk
        data = self._buffer[:byte_count]
        del self._buffer[:byte_count]
        return data
