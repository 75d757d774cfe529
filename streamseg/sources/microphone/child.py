"""The entry point of the child process, which records a microphone or lists the devices.

Usage: `python -m streamseg.sources.microphone.child [REQUEST]`. The parent imports this module
too, so everything that loads PortAudio is imported inside a function.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Callable

from streamseg.errors import AudioError
from streamseg.sources.microphone.idle import IdleDetector
from streamseg.sources.microphone.messages import HEADER, MessageKind, OpenReply, RecordRequest

#: PortAudio's buffer size. With a larger one, it delivers several blocks at a time.
BUFFER_PERIODS = 3
#: While the input is idle, blocks are sent in batches of this duration.
MAX_BATCH_SECONDS = 0.24

_INT16_BYTES = 2

#: Returns the next block of interleaved int16 samples, and whether audio was lost before it.
type BlockReader = Callable[[], tuple[bytes, bool]]


def main() -> None:
    """Serve the request in `sys.argv`, and send any error to the parent."""
    # The parent decides when this process ends, even if a signal goes to the whole process group.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    # If the parent dies, the next write ends this process.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        from streamseg.sources.microphone.devices import query_input_devices
    except OSError:
        _send_json(MessageKind.FATAL_ERROR, "PortAudio is not installed; install libportaudio2")
        return
    try:
        if len(sys.argv) > 1:
            _record_device(RecordRequest.from_json(sys.argv[1]))
        else:
            _send_json(MessageKind.DEVICES, query_input_devices())
    except AudioError as error:
        _send_json(MessageKind.RETRYABLE_ERROR, str(error))
    # Skips PortAudio's exit handler, which can hang on a failed sound server.
    os._exit(0)


def _record_device(request: RecordRequest) -> None:
    """Open the requested input, and send its audio until it fails with `AudioError`."""
    import sounddevice

    from streamseg.sources.microphone.device_pin import DevicePin
    from streamseg.sources.microphone.devices import select_channel_count

    pin = DevicePin(request.identity)
    device = pin.find_device(request.name)
    sample_rate = request.sample_rate or device["rate"]
    channel_count = select_channel_count(device, request.channel, sample_rate)
    block_frames = round(sample_rate * request.period_seconds)
    first_block_frames = round(sample_rate * request.first_block_seconds)

    def read_block() -> tuple[bytes, bool]:
        buffer, has_overflowed = stream.read(block_frames)
        pin.check_source()
        return bytes(buffer), has_overflowed

    try:
        stream = sounddevice.RawInputStream(
            device=device["index"],
            samplerate=sample_rate,
            channels=channel_count,
            dtype="int16",
            blocksize=block_frames,
            latency=BUFFER_PERIODS * request.period_seconds,
        )
        pin.check_card()
        stream.start()
        # The identity is complete only after the first read.
        pcm, _ = read_block()
        read_at = time.monotonic()
        _send_json(MessageKind.OPENED, OpenReply(sample_rate, channel_count, pin.identity))
        first_block_bytes = first_block_frames * channel_count * _INT16_BYTES
        _send_message(MessageKind.SAMPLES, pcm[-first_block_bytes:], read_at)
        _forward_blocks(read_block, request.period_seconds, channel_count)
    except sounddevice.PortAudioError as error:
        raise AudioError(f"{device['name']}: {error.args[0]}") from None


def _forward_blocks(read_block: BlockReader, period_seconds: float, channel_count: int) -> None:
    """Send each block immediately, but batch idle blocks so that the parent wakes less often."""
    detector = IdleDetector(period_seconds)
    batch: list[bytes] = []
    read_at = 0.0
    while True:
        pcm, has_overflowed = read_block()
        if has_overflowed and batch:
            # The batch precedes the loss, so it cannot share a message with this block.
            _send_message(MessageKind.SAMPLES, b"".join(batch), read_at)
            batch.clear()
        batch.append(pcm)
        read_at = time.monotonic()
        is_idle = detector.is_idle(pcm, channel_count)
        is_batch_full = len(batch) * period_seconds >= MAX_BATCH_SECONDS
        if has_overflowed or is_batch_full or not is_idle:
            kind = MessageKind.SAMPLES_AFTER_OVERFLOW if has_overflowed else MessageKind.SAMPLES
            _send_message(kind, b"".join(batch), read_at)
            batch.clear()


def _send_json(kind: MessageKind, value: object) -> None:
    _send_message(kind, json.dumps(value).encode())


def _send_message(kind: MessageKind, payload: bytes, read_at: float = 0.0) -> None:
    sys.stdout.buffer.write(HEADER.pack(len(payload), kind, read_at) + payload)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
